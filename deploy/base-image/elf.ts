export interface ElfNeeds {
  /** The loader is empty for a static program and for a library. */
  loader: string;
  libraries: string[];
}

const SEGMENT = { load: 1, dynamic: 2, interpreter: 3 } as const;
const TAG = { needed: 1, strings: 5 } as const;
const DYNAMIC_ENTRY_BYTES = 16;

/** Reads what a 64-bit little-endian ELF file loads. Unlike `ldd`, this runs nothing and works for any architecture. */
export function needsOf(file: Buffer): ElfNeeds {
  if (file.toString("hex", 0, 6) !== "7f454c460201") return { loader: "", libraries: [] };
  const number = (at: number): number => Number(file.readBigUInt64LE(at));
  const text = (at: number): string => file.toString("utf8", at, file.indexOf(0, at));
  const segments = Array.from({ length: file.readUInt16LE(56) }, (_, index) => {
    const at = number(32) + index * file.readUInt16LE(54);
    return { type: file.readUInt32LE(at), offset: number(at + 8), address: number(at + 16), size: number(at + 32) };
  });
  const interpreter = segments.find(({ type }) => type === SEGMENT.interpreter);
  const { offset = 0, size = 0 } = segments.find(({ type }) => type === SEGMENT.dynamic) ?? {};
  const entries = Array.from(
    { length: size / DYNAMIC_ENTRY_BYTES },
    (_, index) => offset + index * DYNAMIC_ENTRY_BYTES,
  );
  const valuesOf = (tag: number): number[] => entries.filter((at) => number(at) === tag).map((at) => number(at + 8));
  const [address = 0] = valuesOf(TAG.strings);
  const holder = segments.findLast((segment) => segment.type === SEGMENT.load && segment.address <= address);
  const strings = address - (holder?.address ?? 0) + (holder?.offset ?? 0);
  return {
    loader: interpreter ? text(interpreter.offset) : "",
    libraries: valuesOf(TAG.needed).map((at) => text(strings + at)),
  };
}
