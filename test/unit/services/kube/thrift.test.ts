import fc from "fast-check";
import { expect, test } from "vitest";
import { readCompactStruct } from "../../../../services/kube/storage/nebula/jobs.js";
import * as metad from "../../../../services/kube/storage/nebula/protocol.js";
import { bool, i32, list, struct, text } from "../../../../services/kube/storage/nebula/thrift-binary.js";
import { decodeReply, encodeCall } from "../../../../services/kube/storage/nebula/thrift-connection.js";
import * as apache from "../../../support/nebula/wire.js";

const SEEDED = { seed: 8, numRuns: 200 };
const shape = struct({ number: [1, i32], flag: [2, bool], names: [20, list(struct({ name: [1, text] }))] });
const method = { name: "probe", request: shape, response: shape };
const values = fc.record(
  {
    number: fc.integer(),
    flag: fc.boolean(),
    names: fc.array(fc.record({ name: fc.string({ unit: "grapheme" }) }, { noNullPrototype: true })),
  },
  { noNullPrototype: true },
);
const byApache = ({ number, flag, names }, more = {}) =>
  apache.struct({
    1: apache.i32(number),
    2: apache.bool(flag),
    20: apache.list(names.map(({ name }) => apache.struct({ 1: apache.binary(name) }))),
    ...more,
  });
const reply = (value, sequence = 1, name = "probe") =>
  apache.frame(name, 2, sequence, apache.struct({ 0: value })).subarray(4);

test("any call has the very bytes that Apache's Thrift writes", () => {
  fc.assert(
    fc.property(values, fc.integer({ min: 1 }), (value, sequence) => {
      expect(encodeCall(method, sequence, value)).toEqual(
        apache.frame("probe", 1, sequence, apache.struct({ 1: byApache(value) })),
      );
    }),
    SEEDED,
  );
});

test("any reply of Apache's Thrift is read, whatever unknown fields it has, and none that is cut short", () => {
  const unknown = {
    3: apache.i64(2 ** 40),
    4: apache.double(0.5),
    5: apache.map([[apache.binary("space"), apache.list([apache.i32(1), apache.i32(2)])]]),
    6: apache.struct({ 1: apache.list([apache.struct({ 1: apache.bool(true) })]) }),
  };
  fc.assert(
    fc.property(values, fc.nat(), (value, cut) => {
      const bytes = reply(byApache(value, unknown));
      expect(decodeReply(method, 1, bytes)).toEqual(value);
      expect(() => decodeReply(method, 1, bytes.subarray(0, cut % bytes.length))).toThrow("cut short");
    }),
    SEEDED,
  );
});

test.each([
  ["is to another call", reply(apache.struct({}), 2)],
  ["is to another call", reply(apache.struct({}), 1, "other")],
  ["is empty", reply(undefined)],
  ["has the type 11, not 8", reply(apache.struct({ 1: apache.binary("one") }))],
  ["has the type 8, not 12", reply(apache.struct({ 20: apache.list([apache.i32(0)]) }))],
  ["not in Thrift's binary protocol", Buffer.from("HTTP/1.1 400")],
])("an answer that %s is an error", (words, bytes) => {
  expect(() => decodeReply(method, 1, bytes)).toThrow(words);
});

test("a compact struct of Apache's Thrift is read", () => {
  fc.assert(
    fc.property(fc.string({ maxLength: 300, size: "max" }), fc.integer(), (word, number) => {
      const bytes = apache.compact(
        apache.struct({ 1: apache.binary(word), 3: apache.i32(number), 40: apache.i64(1_800_000_000) }),
      );
      expect(Object.fromEntries(readCompactStruct(bytes))).toEqual({ 1: word, 3: number, 40: 1_800_000_000 });
    }),
    SEEDED,
  );
});

// Worked out from metad's interface and the protocol's rules, apart from both implementations.
test("metad's calls match known bytes", () => {
  expect(encodeCall(metad.listSpaces, 1, {}).toString("hex")).toBe(
    "0000001b800100010000000a6c697374537061636573000000010c00010000",
  );
  expect(encodeCall(metad.runAdminJob, 2, { space: 1, op: 1, type: 10, paras: ['"h":9779'] }).toString("hex")).toBe(
    "00000045800100010000000b72756e41646d696e4a6f62000000020c000108000100000001080002000000010800030000000a0f00040b00000001000000082268223a393737390000",
  );
  const answer =
    "800100020000000b72756e41646d696e4a6f62000000020c0000080001000000000c00020b00010000000008000200000000000c000308000100000007000000";
  expect(decodeReply(metad.runAdminJob, 2, Buffer.from(answer, "hex"))).toMatchObject({ code: 0, result: { id: 7 } });
});
