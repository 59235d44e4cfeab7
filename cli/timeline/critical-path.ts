import type { Bar } from "./bars.js";

// A step that follows its host's last one this soon has waited for nothing else.
const AT_ONCE_MS = 250;

/**
 * The chain of steps that decided the operation's length, from bars in the order of their ends. A step starts as soon
 * as it may, so it was held up by its own host, or else by whatever ended last before it.
 */
export function criticalPath(bars: Bar[]): Bar[] {
  const path: Bar[] = [];
  for (let index = bars.length - 1, bar = bars[index]; bar; bar = bars[index]) {
    path.push(bar);
    const { host, start } = bar;
    do index--;
    while ((bars[index]?.end ?? start) > start);
    for (let own = index; (bars[own]?.end ?? Number.NEGATIVE_INFINITY) >= start - AT_ONCE_MS; own--) {
      if (bars[own]?.host !== host) continue;
      index = own;
      break;
    }
  }
  return path.reverse();
}
