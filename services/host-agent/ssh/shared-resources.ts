interface Entry<T> {
  value: Promise<T>;
  users: number;
  idleTimer?: NodeJS.Timeout;
}

const IDLE_MS = 10_000;

/** Reference-counted resources. Each is opened for its first user, and closed soon after its last user releases it. */
export class SharedResources<T extends { close(): void }> {
  private readonly entries = new Map<string, Entry<T>>();

  /** `open` must call `forget` when its resource breaks, so that the next user gets a new one. */
  async borrow(key: string, open: (forget: () => void) => Promise<T>): Promise<{ value: T; release(): void }> {
    const entry = this.entries.get(key) ?? this.add(key, open);
    entry.users++;
    clearTimeout(entry.idleTimer);
    const release = (): void => {
      if (--entry.users === 0) entry.idleTimer = setTimeout(() => this.discard(key, entry), IDLE_MS).unref();
    };
    return { value: await entry.value, release };
  }

  close(): void {
    for (const [key, entry] of this.entries) this.discard(key, entry);
  }

  private add(key: string, open: (forget: () => void) => Promise<T>): Entry<T> {
    const forget = (): void => this.forget(key, entry);
    const entry: Entry<T> = { value: open(forget), users: 0 };
    entry.value.catch(forget);
    this.entries.set(key, entry);
    return entry;
  }

  private discard(key: string, entry: Entry<T>): void {
    this.forget(key, entry);
    entry.value.then(
      (value) => value.close(),
      () => undefined,
    );
  }

  private forget(key: string, entry: Entry<T>): void {
    if (this.entries.get(key) === entry) this.entries.delete(key);
  }
}
