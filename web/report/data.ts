// The report's JSON. webpte/report/results.py describes each field.

export interface Comparison {
  dtype: string | null;
  shape: number[];
  problem: string | null;
  absolute: number;
  relative: number;
  ulp: number;
  l2: number;
  histogram: number[];
  worst: { index: number[]; actual: string; expected: string }[];
  pytorch_l2: number | null;
}

export interface Layer {
  operation: { op: string; module: string; source: string };
  kernel: string;
  made: number;
  inherited: number;
  pytorch: number;
  problem: string | null;
}

export interface Environment {
  browser: string;
  adapter: string;
  versions: string;
}

export interface Case {
  name: string;
  lowering: string;
  tolerance: Record<"atol" | "rtol" | "l2", number | null> | null;
  passed: boolean;
  problems: string[];
  notes: string[];
  environment: Environment | null;
  inputs: string[];
  runs: Comparison[][];
  layers: Layer[];
  kernels: { kernel: string; ops: string[]; shape: number[]; ms: number }[];
  quantization_l2: number | null;
}

export interface Report {
  passed: boolean;
  headline: string;
  ulp_bins: number[];
  environments: Environment[];
  drift: { compared: number; regressions: string[]; missing: string[] } | null;
  cases: Case[];
}
