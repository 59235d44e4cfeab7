/** Yields results in the order in which they finish. New work starts only while the reader keeps up. */
export async function* asTheyEnd<Item, Result>(
  items: Item[],
  atOnce: number,
  work: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  const running = new Map<number, Promise<[number, Result]>>();
  const next = async (): Promise<Result> => {
    const [index, result] = await Promise.race(running.values());
    running.delete(index);
    return result;
  };
  for (const [index, item] of items.entries()) {
    const outcome = work(item).then((result): [number, Result] => [index, result]);
    // The reader may have left by the time this work fails.
    outcome.catch(() => undefined);
    running.set(index, outcome);
    if (running.size >= atOnce) yield await next();
  }
  while (running.size > 0) yield await next();
}
