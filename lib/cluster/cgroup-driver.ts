/** The image's scripts set the container runtime's by the same entry, and the kubelet's must match. */
export const cgroupDriverOf = (env: Record<string, string>): string => env.CgroupDriver ?? "systemd";
