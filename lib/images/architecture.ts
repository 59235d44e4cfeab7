const ARCHITECTURES: Record<string, string> = { x86_64: "amd64", aarch64: "arm64", armv7l: "arm", armv6l: "arm" };

/** From the output of `uname -m` to an image's name for it. */
export const architectureOf = (machine: string): string => ARCHITECTURES[machine] ?? machine;
