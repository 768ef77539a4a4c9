// Resizes and normalizes an image on the GPU.
import resampleSource from "../../../wgsl/image.wgsl";
import { isFloat } from "../lower/dtypes.js";
import type { DType, ImageInput, ImageSource } from "../types.js";
import { Mismatch } from "./elements.js";
import type { Scratch } from "./scratch.js";

/** By tag, since a worker lacks the element classes and an iframe has its own. */
export function isImageSource(value: unknown): value is ImageSource {
  const tag = Object(value)[Symbol.toStringTag];
  return /^(Image(Bitmap|Data)|HTML(Image|Video|Canvas)Element|VideoFrame|OffscreenCanvas)$/.test(tag);
}

function sizeOf(image: ImageSource): [width: number, height: number] {
  if ("videoWidth" in image) return [image.videoWidth, image.videoHeight];
  if ("naturalWidth" in image) return [image.naturalWidth, image.naturalHeight];
  return "displayWidth" in image ? [image.displayWidth, image.displayHeight] : [image.width, image.height];
}

function layoutOf(shape: number[]) {
  const [first, second, third] = [1, ...shape].slice(-3);
  const isChannels = (size: number) => size === 1 || size === 3 || size === 4;
  if (shape.length >= 2 && shape.slice(0, -3).every((size) => size === 1)) {
    if (isChannels(first)) return { channels: first, height: second, width: third, steps: [1, second * third] };
    if (isChannels(third)) return { channels: third, height: first, width: second, steps: [third, 1] };
  }
  throw new Mismatch("it is an image, which fits only [1, C, H, W] or [1, H, W, C] with 1, 3 or 4 channels");
}

function perChannel(name: string, given: number | readonly number[], channels: number): number[] {
  const values: number[] = typeof given === "number" ? Array(channels).fill(given) : Array.from(given ?? []);
  if (values.length === channels && values.every(Number.isFinite)) return [...values, 1, 1, 1].slice(0, 4);
  throw new Mismatch(`its ${name} is not one number, or ${channels}`);
}

let videoCanvas: OffscreenCanvas | undefined;

/** Not every browser and adapter copies video to a texture, but all draw it on a canvas, which also stays on the GPU. */
function still(image: ImageSource, [width, height]: [number, number]): ImageSource {
  if (!("videoWidth" in image || "displayWidth" in image)) return image;
  videoCanvas = Object.assign(videoCanvas ?? new OffscreenCanvas(1, 1), { width, height });
  videoCanvas.getContext("2d")?.drawImage(image, 0, 0);
  return videoCanvas;
}

function upload(image: ImageSource, size: [number, number], scratch: Scratch): GPUTexture {
  const { device } = scratch;
  const limit = device.limits.maxTextureDimension2D;
  if (!size.every(Boolean)) throw new Mismatch("the image is empty. Wait until it has loaded");
  if (Math.max(...size) > limit) throw new Mismatch(`the image has a side of more than ${limit} pixels`);
  const usage = GPUTextureUsage.TEXTURE_BINDING | GPUTextureUsage.COPY_DST | GPUTextureUsage.RENDER_ATTACHMENT;
  const texture = scratch.own(() => device.createTexture({ size, format: "rgba8unorm", usage }));
  try {
    scratch.watched(() => {
      // Firefox can't copy an ImageData as an image.
      const bytes = "data" in image && image.data instanceof Uint8ClampedArray && image.data;
      if (bytes) device.queue.writeTexture({ texture }, bytes, { bytesPerRow: 4 * size[0] }, size);
      else device.queue.copyExternalImageToTexture({ source: still(image, size) }, { texture }, size);
    });
  } catch (cause) {
    videoCanvas = undefined; // a video from another origin taints it for good
    throw new Mismatch(`the image can't be read (${(cause as Error).message})`, { cause });
  }
  return texture;
}

/** Returns one 32-bit word for each element. */
export function imageToBuffer(input: ImageInput, shape: number[], dtype: DType, scratch: Scratch): GPUBuffer {
  const { image, mean = 0, std = 1, fit = "cover", shape: _, ...others } = input;
  const [unknown] = Object.keys(others);
  if (unknown) throw new Mismatch(`it has the field ${unknown}, and an image takes only mean, std, fit and shape`);
  const normalized = isFloat(dtype);
  if (!normalized && (dtype !== "uint8" || mean !== 0 || std !== 1)) {
    throw new Mismatch("it is an image, which fits only a float input, or a uint8 input with no mean and std");
  }
  if (fit !== "cover" && fit !== "fill") throw new Mismatch('its fit is neither "cover" nor "fill"');
  const { channels, height, width, steps } = layoutOf(shape);
  const size = sizeOf(image);
  const stretch = [size[0] / width, size[1] / height];
  const scale = fit === "fill" ? stretch : stretch.map(() => Math.min(...stretch));

  // The layout of `Settings` in the kernel.
  const settings = new Float32Array(16);
  settings.set([...perChannel("mean", mean, channels), ...perChannel("std", std, channels), ...scale]);
  if (settings.subarray(4, 8).includes(0)) throw new Mismatch("its std is 0");
  new Uint32Array(settings.buffer).set([width, height, ...steps, channels, Number(normalized)], 10);
  const texture = upload(image, size, scratch);
  const [parameters, result] = [scratch.buffer(settings.byteLength), scratch.buffer(channels * height * width * 4)];
  scratch.watched(() => scratch.device.queue.writeBuffer(parameters, 0, settings));
  const view = scratch.watched(() => texture.createView());
  scratch.dispatch(resampleSource, [view, { buffer: parameters }, { buffer: result }], height * width);
  return result;
}
