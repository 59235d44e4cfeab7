/** One spelling for an image, so that `kubernetes:v1` finds what was saved as `docker.io/library/kubernetes:v1`. */
export function imageKey(name: string): string {
  const short = name.replace(/^(docker\.io\/(library\/)?|localhost\/)/, "");
  return /[:@][^/]*$/.test(short) ? short : `${short}:latest`;
}

export function isImageName(name: string): boolean {
  return name.length <= 255 && /^([\w.-]+:\d+\/)?[a-z0-9][\w.-]*(\/[a-z0-9][\w.-]*)*(:\w[\w.-]*)?$/.test(name);
}
