import { required } from "../contracts/format-version.js";
import type { Recipe } from "../contracts/types.js";
import type { ContainerRuntime } from "./container-runtime.js";
import { containerd } from "./containerd.js";
import { docker } from "./docker.js";

export const KUBEADM = "kubernetes";
export const K0S = "k0s";

export const CONTAINER_RUNTIMES: ReadonlyMap<string, ContainerRuntime> = new Map(
  Object.entries({ containerd, docker }),
);

export const containerRuntimeOf = ({ containerRuntime }: Recipe): ContainerRuntime =>
  required(CONTAINER_RUNTIMES.get(containerRuntime), `the container runtime ${containerRuntime}`);

export const runsK0s = ({ clusterRuntime }: Recipe): boolean => clusterRuntime === K0S;
