import { expect, test } from "vitest";
import { explain } from "../../../../services/kube/access/kubernetes-api.js";

const DENIED = 'nodes "a" is forbidden: User "kubernetes-admin" cannot get resource "nodes" in API group ""';

test.each([
  [DENIED, true, "FAILURE_KIND_TRANSIENT"],
  [DENIED, false, "FAILURE_KIND_FAILED"],
  ['admission webhook "policy" denied the request', true, "FAILURE_KIND_FAILED"],
])("a 403 that says %j, to the admin: %s, is %s", (message, isAdmin, kind) => {
  expect(explain({ code: 403, body: JSON.stringify({ message }) }, { isAdmin })).toMatchObject({ kind });
});
