import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { fitToRegistry } from "../../../../services/host-agent/steps/predecessor.js";

test.each([
  ["", "io.containerd.grpc.v1.cri"],
  ["oom_score = 0", "cri"],
  ["version = 3", "io.containerd.cri.v1.images"],
])("the configuration %j gets the cluster's folder in the table %s", (text, table) => {
  expect(parse(fitToRegistry(text).config).plugins[table].registry).toEqual({ config_path: "/etc/containerd/certs.d" });
});

test("mirrors and TLS settings move to hosts files, and logins and other settings stay", () => {
  const { config, files, other_folders } = fitToRegistry(`version = 2
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "pause:3.9"
    registry.config_path = "/etc/containerd/certs.d:/etc/docker/certs.d"
    registry.mirrors."docker.io".endpoint = ["https://hub.example.com", "second.example.com"]
    registry.configs."hub.example.com" = { tls = { ca_file = "/ca.crt" }, auth = { username = "puller" } }`);
  expect(parse(config).plugins["io.containerd.grpc.v1.cri"]).toEqual({
    sandbox_image: "pause:3.9",
    registry: {
      config_path: "/etc/containerd/certs.d",
      configs: { "hub.example.com": { auth: { username: "puller" } } },
    },
  });
  const capabilities = ["pull", "resolve"];
  expect(files.map((each, index) => (index % 2 ? parse(each) : each))).toEqual([
    "/etc/containerd/certs.d/docker.io/hosts.toml",
    {
      host: {
        "https://hub.example.com": { capabilities, ca: "/ca.crt" },
        "https://second.example.com": { capabilities },
      },
    },
    "/etc/containerd/certs.d/hub.example.com/hosts.toml",
    { ca: "/ca.crt", host: {} },
  ]);
  expect(other_folders).toEqual(["/etc/docker/certs.d"]);
});

test("a mirror for every registry is refused, since the cluster's registry takes that place", () => {
  expect(() => fitToRegistry('[plugins.cri.registry.mirrors."*"]\nendpoint = ["https://a.example.com"]')).toThrow(
    "a mirror for every registry",
  );
});
