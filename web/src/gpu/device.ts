// A device, with what is worked out once for it: its profile, its limits and its pipelines.
import { PROFILES, type Profile, type ProfileName } from "../codegen/profiles.js";
import { WebPteError } from "../errors.js";
import type { Limits } from "../fuse/inline.js";
import type { AdapterInfo } from "../types.js";
import { describeAdapter } from "./adapter.js";
import { Pipelines } from "./pipelines.js";

export interface Gpu {
  device: GPUDevice;
  adapter: AdapterInfo;
  profile: Profile;
  limits: Limits;
  pipelines: Pipelines;
  /** Runs `work`, and rejects if WebGPU reports an error for what it did before its first await. */
  checked<T>(work: () => T): Promise<Awaited<T>>;
}

const DEFAULT_LIMITS = {
  maxStorageBuffersPerShaderStage: 8,
  maxStorageBufferBindingSize: 128 << 20,
  maxBufferSize: 256 << 20,
};
const USEFUL_LIMITS = {
  maxStorageBuffersPerShaderStage: 16,
  maxStorageBufferBindingSize: 2 ** 31,
  maxBufferSize: 2 ** 31,
};
const MATRICES = "chromium-experimental-subgroup-matrix";
const USEFUL_FEATURES = ["timestamp-query", "subgroups", "shader-f16", MATRICES] as GPUFeatureName[];

type RaisedLimits = typeof DEFAULT_LIMITS;

const capped = (limits: GPUSupportedLimits, most: RaisedLimits): RaisedLimits =>
  Object.fromEntries(
    Object.entries(most).map(([name, value]) => [name, Math.min(limits[name as keyof RaisedLimits], value)]),
  ) as RaisedLimits;

type MatrixConfig = Record<"M" | "N" | "K", number> & Record<"componentType" | "resultComponentType", string>;

/** Only an adapter lists these, so they are known for our own devices alone. */
const matrixConfigs = new WeakMap<GPUDevice, Iterable<MatrixConfig> | undefined>();

const UPDATE = "Use a current Chrome, Edge, Firefox or Safari.";

async function requestDevice(): Promise<GPUDevice> {
  if (!globalThis.isSecureContext)
    throw new WebPteError("no-webgpu", "WebGPU needs a secure context. Serve this page over https, or from localhost.");
  if (!navigator.gpu) throw new WebPteError("no-webgpu", `This browser has no WebGPU. ${UPDATE}`);
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter)
    throw new WebPteError(
      "no-webgpu",
      "WebGPU has no adapter here. Turn on hardware acceleration in the browser's settings, or update the graphics driver. After a GPU crash, restart the browser.",
    );
  const requiredFeatures = USEFUL_FEATURES.filter((feature) => adapter.features.has(feature));
  const requiredLimits = capped(adapter.limits, USEFUL_LIMITS);
  const device = await adapter.requestDevice({ requiredFeatures, requiredLimits }).catch((cause) => {
    throw new WebPteError("gpu", `WebGPU could not open a device. ${cause.message}`, { cause });
  });
  matrixConfigs.set(device, (adapter.info as { subgroupMatrixConfigs?: MatrixConfig[] })?.subgroupMatrixConfigs);
  return device;
}

let shared: Promise<GPUDevice> | undefined;

/** The page's models share one device, and so their pipelines. After a loss, the next load opens another. */
function sharedDevice(): Promise<GPUDevice> {
  const forget = () => {
    shared = undefined;
  };
  shared ??= requestDevice();
  shared.then((device) => device.lost).then(forget, forget);
  return shared;
}

function chooseProfile(wanted: ProfileName | Profile | undefined, { software, vendor }: AdapterInfo): Profile {
  if (typeof wanted === "object") return wanted;
  const name = wanted ?? (software ? "software" : vendor === "nvidia" || vendor === "amd" ? "discrete" : "integrated");
  if (Object.hasOwn(PROFILES, name)) return PROFILES[name];
  throw new WebPteError("bad-input", `There is no profile "${name}". Choose from ${Object.keys(PROFILES).join(", ")}.`);
}

function optionalFeatures(device: GPUDevice): Pick<Profile, "subgroups" | "matrices"> {
  const {
    features,
    adapterInfo: { subgroupMinSize, subgroupMaxSize },
  } = device;
  const isUsable = ({ M, N, K, componentType, resultComponentType }: MatrixConfig) =>
    M === N && N === K && M <= 16 && componentType === "f16" && resultComponentType === "f32";
  const config =
    features.has(MATRICES) && features.has("shader-f16")
      ? [...(matrixConfigs.get(device) ?? [])].find(isUsable)
      : undefined;
  const subgroup = subgroupMinSize === subgroupMaxSize && subgroupMaxSize;
  return {
    subgroups: features.has("subgroups") && navigator.gpu.wgslLanguageFeatures.has("subgroup_id"),
    matrices: config && subgroup && subgroup <= 32 ? { side: config.M, subgroup } : undefined,
  };
}

/** How long a failed call waits to hear that the cause was a lost device. */
const LOSS_NOTICE_MS = 300;

function watch(device: GPUDevice): Pick<Gpu, "pipelines" | "checked"> {
  let loss: WebPteError | undefined;
  const lost = device.lost.then(({ message }) => {
    loss = new WebPteError("device-lost", `The GPU device was lost (${message}). Load the model again.`);
  });
  async function checked<T>(work: () => T): Promise<Awaited<T>> {
    if (loss) throw loss;
    device.pushErrorScope("out-of-memory");
    device.pushErrorScope("validation");
    const result = (async () => work())();
    const [outcome, ...scopes] = await Promise.allSettled([result, device.popErrorScope(), device.popErrorScope()]);
    const [invalid, exhausted] = scopes.map((scope) => (scope.status === "fulfilled" ? scope.value : null));
    const cause =
      outcome.status === "rejected" && !(outcome.reason instanceof WebPteError) ? outcome.reason : undefined;
    const fault = exhausted ?? invalid ?? cause;
    if (fault) {
      await Promise.race([lost, new Promise((resolve) => setTimeout(resolve, LOSS_NOTICE_MS))]);
      const what = exhausted ? "The GPU is out of memory" : invalid ? "WebGPU refused a command" : "WebGPU failed";
      throw loss ?? new WebPteError("gpu", `${what}. ${fault.message}`, { cause });
    }
    if (loss) throw loss;
    return result as Promise<Awaited<T>>;
  }
  return { pipelines: new Pipelines(device), checked };
}

const watched = new WeakMap<GPUDevice, ReturnType<typeof watch>>();

export async function openGpu(options: { device?: GPUDevice; profile?: ProfileName | Profile } = {}): Promise<Gpu> {
  const device = options.device ?? (await sharedDevice());
  if (!device.adapterInfo) throw new WebPteError("no-webgpu", `This browser has too early a form of WebGPU. ${UPDATE}`);
  const adapter = describeAdapter(device.adapterInfo, device.features);
  const chosen = chooseProfile(options.profile, adapter);
  const profile = chosen.defaultLimits ? chosen : { ...optionalFeatures(device), ...chosen };
  const most = capped(device.limits, profile.defaultLimits ? DEFAULT_LIMITS : USEFUL_LIMITS);
  const largestBinding = Math.floor(Math.min(most.maxStorageBufferBindingSize, most.maxBufferSize) / 16) * 16;
  const common = watched.get(device) ?? watch(device);
  watched.set(device, common);
  // A kernel also binds its result and the status word.
  return {
    device,
    adapter,
    profile,
    limits: { reads: most.maxStorageBuffersPerShaderStage - 2, largestBinding },
    ...common,
  };
}
