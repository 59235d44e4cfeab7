export const COREUTILS: readonly string[] = [
  ...["base64", "basename", "cat", "chmod", "chown", "comm", "cp", "cut", "date", "dd", "dirname", "du", "env", "head"],
  ...["install", "ln", "ls", "mkdir", "mktemp", "mv", "nproc", "od", "readlink", "realpath", "rm", "rmdir"],
  ...["sha256sum", "sleep", "sort", "stat", "sync", "tail", "tee", "timeout", "touch", "tr", "truncate", "uname"],
  ...["uniq", "wc"],
];

const UTIL_LINUX: readonly string[] = [
  ...["findmnt", "flock", "mount", "mountpoint", "nsenter", "setsid", "swapoff", "swapon", "umount", "unshare"],
];

/** The programs that scripts call on any host. Preflight looks for each, and a test holds the scripts to this list. */
export const HOST_TOOLS: readonly string[] = [
  ...COREUTILS,
  ...UTIL_LINUX,
  ...["awk", "find", "grep", "gzip", "ip", "journalctl", "sed", "ss", "systemctl", "tar", "xargs"],
];
