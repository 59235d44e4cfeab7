import { describe, expect, test } from "vitest";
import { imported, refusal } from "./importing.js";

describe("sealos", () => {
  const cluster = (spec) => `apiVersion: apps.sealos.io/v1beta1\nkind: Cluster\nmetadata: {name: quay}\nspec:\n${spec}`;
  const HOSTS = `  hosts:
    - {ips: ["192.0.2.1:22", "192.0.2.2:2222"], roles: [master, amd64]}
    - {ips: [192.0.2.10-192.0.2.11], roles: [node, arm64], ssh: {user: ops, passwd: other-s3cret}, env: [A=b]}
  ssh: {passwd: first-s3cret, pk: /root/.ssh/id_rsa, pkPasswd: key-s3cret}
`;

  test("hosts, logins and images carry over, and each password becomes a variable", () => {
    const images = "[labring/kubernetes:v1.29.4-5.0.1, labring/helm:v3.9.4, hub.example.com:5000/cilium:v1, a/redis:7]";
    const result = imported({ Clusterfile: cluster(`  image: ${images}\n${HOSTS}status: {phase: ClusterSuccess}\n`) });
    expect(result.hosts.map(({ roles, login }) => `${roles} ${login}`)).toEqual([
      "master root@192.0.2.1:22",
      "master root@192.0.2.2:2222",
      "node ops@192.0.2.10:22",
      "node ops@192.0.2.11:22",
    ]);
    expect(result.imageCommand).toBe(
      "slipway image create --kubernetes 1.29.4 --addons cilium --tag kubernetes:v1.29.4-cilium",
    );
    expect(result.kinds.Cluster.spec.hosts.map(({ ssh }) => ssh.passwdEnv)).toEqual([
      "SSH_PASSWORD",
      "SSH_PASSWORD",
      "SSH_PASSWORD_2",
    ]);
    expect(result.variables.map(({ name }) => name)).toEqual(["SSH_PASSWORD", "SSH_KEY_PASSPHRASE", "SSH_PASSWORD_2"]);
    expect(JSON.stringify(result)).not.toContain("s3cret");
    expect(result.leftOut).toEqual(["spec.hosts[1].env"]);
    expect(result.warned).toContain("sealos' image redis");
  });

  test("kubeadm's documents carry over from Go's names, without what Slipway sets itself", () => {
    const documents = `---
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
BootstrapTokens: null
LocalAPIEndpoint: {AdvertiseAddress: 192.0.2.1, BindPort: 6443}
NodeRegistration: {CRISocket: /run/containerd/containerd.sock, KubeletExtraArgs: {max-pods: "50"}, Taints: []}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
APIServer:
  CertSANs: [api.example.com]
  ExtraArgs: {audit-policy-file: /etc/audit.yml, oidc-client-secret: flag-s3cret}
  ExtraVolumes: [&twice {Name: audit, HostPath: /etc/audit.yml, MountPath: /etc/audit.yml, PathType: File}, *twice]
  TimeoutForControlPlane: 0s
CIImageRepository: ""
ControlPlaneEndpoint: apiserver.cluster.local:6443
DNS: {ImageTag: "", Type: CoreDNS}
Etcd: {External: null, Local: {DataDir: ""}}
FeatureGates: {EtcdLearnerMode: true}
Networking: {DNSDomain: quay.local, PodSubnet: 10.160.0.0/12}
---
apiVersion: apps.sealos.io/v1beta1
kind: Config
spec: {path: values.yaml, data: "a: b"}
`;
    const result = imported({ Clusterfile: cluster(`  image: [kubernetes:v1.30.0]\n${HOSTS}${documents}`) });
    expect(result.kinds.ClusterConfiguration).toEqual({
      apiVersion: "kubeadm.k8s.io/v1beta3",
      kind: "ClusterConfiguration",
      apiServer: {
        certSANs: ["api.example.com"],
        extraArgs: { "audit-policy-file": "/etc/audit.yml", "oidc-client-secret": "((SECRET))" },
        extraVolumes: [{ name: "audit", hostPath: "/etc/audit.yml", mountPath: "/etc/audit.yml", pathType: "File" }],
      },
      featureGates: { EtcdLearnerMode: true },
      networking: { dnsDomain: "quay.local", podSubnet: "10.160.0.0/12" },
    });
    expect(result.kinds.Cluster.spec.secrets).toEqual(["SECRET"]);
    expect(result.kinds.InitConfiguration.nodeRegistration).toEqual({ kubeletExtraArgs: { "max-pods": "50" } });
    expect(result.hosts[0].roles).toBe("master,node");
    expect(result.leftOut).toEqual([
      "spec.hosts[1].env",
      "the document of kind Config",
      "InitConfiguration.localAPIEndpoint",
      "InitConfiguration.nodeRegistration.criSocket",
      "ClusterConfiguration.dns.type",
    ]);
    expect(result.warned).toContain("name files that a new master will lack: audit-policy-file");
  });

  test("a file that begins with a template's statement is refused as a template", () => {
    const Clusterfile = `{{- $zone := .Values.zone -}}\n\n${cluster(`  image: [kubernetes:v1.30.1]\n${HOSTS}`)}`;
    expect(refusal({ Clusterfile })).toBe("1: the line is a template's statement, which Slipway does not run");
  });

  test("a version that Slipway cannot run is refused, unless another is given", () => {
    const files = { Clusterfile: cluster(`  image: [kubernetes:v1.21.14]\n${HOSTS}`) };
    expect(refusal(files)).toBe("5: spec.image[0] names Kubernetes 1.21.14, and Slipway needs 1.22 or later");
    expect(imported(files, { kubernetes: "v1.33.4" }).image).toBe("kubernetes:v1.33.4");
  });

  test("the kubelet's choices of how to handle secrets are not taken for secrets", () => {
    const choices = {
      configMapAndSecretChangeDetectionStrategy: "Watch",
      imagePullCredentialsVerificationPolicy: "AlwaysVerify",
    };
    const kubelet = JSON.stringify({ kind: "KubeletConfiguration", ...choices });
    const result = imported({ Clusterfile: cluster(`  image: [kubernetes:v1.33.0]\n${HOSTS}\n---\n${kubelet}\n`) });
    expect(result.kinds.KubeletConfiguration).toMatchObject(choices);
    expect(result.kinds.Cluster.spec.secrets).toBeUndefined();
  });
});

describe("KubeKey 3", () => {
  const cluster = (rest = "") => `apiVersion: kubekey.kubesphere.io/v1alpha2
kind: Cluster
metadata: {name: quay}
spec:
  hosts:
    - {name: n1, address: 198.51.100.1, internalAddress: "192.0.2.1,fd00::1", port: 8022, user: ops, password: pw-s3cret}
    - {name: n2, internalAddress: 192.0.2.2, privateKeyPath: ~/.ssh/quay, labels: {disk: ssd, fast: true}, arch: arm64}
    - {name: n3, address: 192.0.2.3, privateKey: "-----BEGIN PRIVATE KEY-----s3cret"}
    - {name: store, address: 192.0.2.9, password: unused-s3cret}
  roleGroups: {etcd: [store], control-plane: ["n[1:2]"], worker: [n2, n3], registry: [store]}
${rest}`;
  const read = (rest) => imported({ "config.yaml": cluster(rest) });

  test("hosts carry over with their names, private addresses and labels", () => {
    const result = read();
    expect(result.hosts).toMatchObject([
      { address: "192.0.2.1", roles: "master", hostname: "n1", login: "ops@198.51.100.1:8022" },
      { address: "192.0.2.2", roles: "master,node", labels: { disk: "ssd", fast: "true" }, login: "root@192.0.2.2:22" },
      { address: "192.0.2.3", roles: "node", hostname: "n3" },
    ]);
    expect(result.kinds.Cluster.spec.hosts[2].ssh.pkEnv).toBe("SSH_KEY");
    expect(JSON.stringify(result)).not.toContain("s3cret");
    expect(result.warned).toContain("spec.hosts[3] is neither a master nor a worker");
    expect(result.leftOut).toEqual(["spec.roleGroups.registry"]);
  });

  test.each([
    ["{internalLoadbalancer: haproxy, address: ''}", undefined, {}],
    ["{address: 192.0.2.1, port: 6443}", undefined, {}],
    ["{internalLoadbalancer: kube-vip, address: 192.0.2.100}", undefined, { api: { virtualIp: "192.0.2.100" } }],
    ["{domain: api.example.com, externalDNS: true, port: 443}", "api.example.com:443", {}],
    [
      "{address: 192.0.2.50}",
      "lb.kubesphere.local:6443",
      { hostAliases: [{ ip: "192.0.2.50", hostnames: ["lb.kubesphere.local"] }] },
    ],
  ])("the endpoint %s", (endpoint, controlPlaneEndpoint, fields) => {
    const { kinds } = read(`  controlPlaneEndpoint: ${endpoint}\n`);
    const { api, hostAliases } = kinds.Cluster.spec;
    expect([kinds.ClusterConfiguration.controlPlaneEndpoint, { api, hostAliases }]).toEqual([
      controlPlaneEndpoint,
      fields,
    ]);
  });

  test("settings, registries and an external etcd carry over, and the rest is listed", () => {
    const { kinds, leftOut, image } = read(`  kubernetes:
    version: v1.28.8
    containerManager: containerd
    maxPods: 200
    nodeCidrMaskSize: 25
    apiserverArgs: [service-node-port-range=20000-32767]
    kubeletArgs: [--root-dir=/data/kubelet]
    featureGates: {InPlacePodVerticalScaling: true}
    proxyMode: ipvs
    autoRenewCerts: true
  network: {plugin: flannel, kubePodsCIDR: 10.8.0.0/16}
  etcd: {type: external, external: {endpoints: ["https://192.0.2.9:2379"], caFile: pki/ca.crt}}
  registry:
    registryMirrors: [https://mirror.example.com]
    auths: {hub.example.com: {username: puller, password: hub-s3cret, skipTLSVerify: true}}
  addons: []
`);
    expect(image).toBe("kubernetes:v1.28.8");
    expect(kinds.ClusterConfiguration).toMatchObject({
      networking: { podSubnet: "10.8.0.0/16", serviceSubnet: "10.233.0.0/18" },
      apiServer: {
        extraArgs: { "service-node-port-range": "20000-32767", "feature-gates": "InPlacePodVerticalScaling=true" },
      },
      controllerManager: { extraArgs: { "node-cidr-mask-size-ipv4": "25" } },
      etcd: { external: { endpoints: ["https://192.0.2.9:2379"], caFile: "/etc/ssl/etcd/ssl/ca.crt" } },
    });
    expect(kinds.KubeletConfiguration).toMatchObject({
      maxPods: 200,
      featureGates: { InPlacePodVerticalScaling: true },
    });
    expect(kinds.JoinConfiguration.nodeRegistration.kubeletExtraArgs).toEqual({ "root-dir": "/data/kubelet" });
    expect(kinds.KubeProxyConfiguration.mode).toBe("ipvs");
    expect(kinds.Cluster.spec.hostConfig).toEqual({
      files: [{ path: "/etc/ssl/etcd/ssl/ca.crt", contentFile: "pki/ca.crt" }],
      containerd: {
        mirrors: { "docker.io": ["https://mirror.example.com"] },
        registries: { "hub.example.com": { username: "puller", passwordEnv: "REGISTRY_PASSWORD" } },
      },
    });
    expect(leftOut).toEqual([
      "spec.roleGroups.registry",
      "spec.kubernetes.autoRenewCerts",
      "spec.registry.auths.hub.example.com.skipTLSVerify",
    ]);
  });

  test.each([
    ["n[1:2]", "n[1:999999999]", "10: spec.roleGroups.control-plane[0] names n4, which spec.hosts lacks"],
    ["address: 192.0.2.3", "address: 192.0.2.2", "8: spec.hosts[2] gives 192.0.2.2 to a second host"],
    ["address: 192.0.2.3", "address: 192.0.2.300", "8: spec.hosts[2].address is neither an IP address nor a DNS name"],
    ['control-plane: ["n[1:2]"]', "masters: [n1]", "0: the file lists no master"],
    ["  roleGroups", "  network: {kubePodsCIDR: 10.233.0.0/16}\n  roleGroups", expect.stringContaining("overlaps")],
  ])("with %s changed to %s, the cause is named", (from, to, cause) => {
    expect(refusal({ "config.yaml": cluster().replace(from, to) })).toEqual(cause);
  });
});

describe("KubeKey 4", () => {
  const INVENTORY = `apiVersion: kubekey.kubesphere.io/v1
kind: Inventory
metadata: {name: quay}
spec:
  hosts:
    localhost: {internal_ipv4: 192.0.2.1}
    w1: {connector: {host: 198.51.100.2, password: pw-s3cret}, internal_ipv4: 192.0.2.2}
    w2: {connector: {host: 192.0.2.3, user: own}}
  groups:
    k8s_cluster: {groups: [kube_control_plane, kube_worker]}
    kube_control_plane: {hosts: [localhost]}
    kube_worker: {groups: [gpu], hosts: [w1], vars: {connector: {user: worker}}}
    gpu: {hosts: [w2], vars: {kubernetes: {custom_labels: {gpu: "yes"}}}}
  vars: {connector: {user: ops, port: 2222}, cni: {type: flannel}}
`;
  const CONFIG = `apiVersion: kubekey.kubesphere.io/v1
kind: Config
spec:
  kubernetes: {kube_version: v1.33.4, control_plane_endpoint: {type: kube-vip, kube_vip: {address: 192.0.2.100}}}
  cni: {type: cilium}
  storage_class: {local: {enabled: true}}
`;

  test("a host's variables beat its groups', and the Config beats both", () => {
    const result = imported(
      { "inventory.yaml": INVENTORY, "config.yaml": CONFIG },
      { given: ["inventory.yaml", "config.yaml"] },
    );
    expect(result.hosts).toMatchObject([
      { address: "192.0.2.1", roles: "master", hostname: "", login: "ops@192.0.2.1:2222" },
      { address: "192.0.2.2", roles: "node", hostname: "w1", login: "worker@198.51.100.2:2222" },
      { address: "192.0.2.3", roles: "node", labels: { gpu: "yes" }, login: "own@192.0.2.3:2222" },
    ]);
    expect([result.image, result.kinds.Cluster.spec.api]).toEqual([
      "kubernetes:v1.33.4-cilium",
      { virtualIp: "192.0.2.100" },
    ]);
    expect(result.leftOut).toEqual(["spec.vars.cni", "spec.storage_class"]);
  });

  test("each file alone says what is missing", () => {
    expect(imported({ "inventory.yaml": INVENTORY }).warned).toContain("in a Config, and none was given");
    expect(refusal({ "config.yaml": CONFIG })).toBe("0: there is no document of kind Cluster or Inventory");
    expect(refusal({ "inventory.yaml": INVENTORY.replace("{internal_ipv4: 192.0.2.1}", "{}") })).toContain(
      "6: spec.hosts.localhost has no address",
    );
  });
});

describe("k0sctl", () => {
  const FILE = `apiVersion: k0sctl.k0sproject.io/v1beta1
kind: cluster
spec:
  hosts:
    - {role: controller, ssh: {address: 192.0.2.1, keyPath: ~/.ssh/k0s}, uploadBinary: true}
    - {role: controller+worker, hostname: Second, openSSH: {address: 192.0.2.2, user: ops}}
    - {role: controller+worker, noTaints: true, ssh: {address: 192.0.2.3}, hooks: {apply: {before: [echo $HOME]}}}
    - role: worker
      privateAddress: 192.0.2.4
      installFlags: ["--labels=a=b,c=", '--taints "gpu=yes:NoSchedule"', --debug]
      ssh:
        address: 198.51.100.4
        port: 2222
        bastion: {address: inner.example.com, user: jump, bastion: {address: 198.51.100.9, port: 2200}}
    - {role: worker, reset: true, ssh: {address: 192.0.2.5}}
  k0s:
    version: v1.31.4+k0s.0
---
apiVersion: k0s.k0sproject.io/v1beta1
kind: ClusterConfig
spec:
  api: {externalAddress: api.example.com, sans: [more.example.com], extraArgs: {v: 2}}
  network: {provider: calico, podCIDR: 10.8.0.0/16, kubeProxy: {mode: ipvs}}
  extensions: {helm: {charts: [{name: web}]}}
`;

  test("roles, bastions, flags and k0s's own settings carry over", () => {
    const { hosts, kinds, image, leftOut, warned } = imported({ "k0sctl.yaml": FILE });
    expect(hosts).toMatchObject([
      { roles: "master", taints: [], login: "root@192.0.2.1:22" },
      { roles: "master,node", hostname: "second", taints: ["node-role.kubernetes.io/control-plane:NoSchedule"] },
      { roles: "master,node", taints: [] },
      {
        ...{ address: "192.0.2.4", roles: "node", labels: { a: "b", c: "" }, taints: ["gpu=yes:NoSchedule"] },
        login: "root@198.51.100.9:2200 > jump@inner.example.com:22 > root@198.51.100.4:2222",
      },
    ]);
    expect(image).toBe("kubernetes:v1.31.4-calico");
    expect(kinds.ClusterConfiguration).toMatchObject({
      controlPlaneEndpoint: "api.example.com:6443",
      networking: { podSubnet: "10.8.0.0/16", serviceSubnet: "10.96.0.0/12" },
      apiServer: { certSANs: ["more.example.com", "api.example.com"], extraArgs: { v: "2" } },
    });
    expect(leftOut).toEqual(["spec.hosts[2].hooks", "spec.hosts[3].installFlags[2]", "spec.extensions"]);
    expect(warned).toMatch(/cannot adopt one of k0s.*spec.hosts\[4\] is marked for a reset/s);
  });

  test.each([
    ["v1.31.4+k0s.0", "$K0S_VERSION", "17: spec.k0s.version is a template"],
    ["address: 192.0.2.1", "address: 127.0.0.1", "5: spec.hosts[0] gives a host only the loopback address"],
    ["ssh: {address: 192.0.2.3}", "localhost: {enabled: true}", "7: spec.hosts[2] has no address"],
    ["ssh: {address: 192.0.2.3}", "winRM: {address: 192.0.2.3}", "7: spec.hosts[2] is a Windows host"],
    ["role: worker\n", "role: node\n", "8: spec.hosts[3].role is not a role of k0sctl"],
  ])("with %s changed to %s, the cause is named", (from, to, cause) => {
    expect(refusal({ "k0sctl.yaml": FILE.replace(from, to) })).toContain(cause);
  });
});

describe("Kubespray", () => {
  const INI = `# The cluster at the quay.
cp1 ansible_host=198.51.100.1 ip=192.0.2.1 etcd_member_name=etcd1  # ip=192.0.2.99
db ansible_host=192.0.2.9 ansible_password=unused-s3cret

[bastion]
bastion ansible_host=198.51.100.9 ansible_user=jump

[kube-master]
cp1

[etcd]
db

[gpu]
192.0.2.[20:24:4]:2222 node_labels='{"gpu": "a100"}' node_taints="['gpu=yes:NoSchedule']"

[kube_node:children]
gpu

[kube_node]
cp1
w[09:10].example.com ansible_user=own

[all:vars]
ansible_user=lowest
ansible_become_password='sudo s3cret'
`;
  const VARIABLES = {
    "group_vars/all/all.yml":
      "ansible_user: ops\nhttp_proxy: http://me:proxy-s3cret@proxy.example.com:3128\nbin_dir: /opt\n",
    "group_vars/all/notes.txt": "not: [read",
    "group_vars/all/vault.yml": "$ANSIBLE_VAULT;1.1;AES256\n3132\n",
    "group_vars/gpu.yml": "kubelet_max_pods: 30\nansible_ssh_pass: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  3132\n",
    "group_vars/k8s_cluster/k8s-cluster.yml": `kube_version: 1.32.3
cluster_name: quay.local
dns_domain: "{{ cluster_name }}"
kubelet_max_pods: 200
kube_network_plugin: cilium
metrics_server_enabled: true
kube_apiserver_ip: "{{ kube_service_addresses | ipaddr(1) }}"
loadbalancer_apiserver: {address: "{{ balancer }}", port: 8383}
balancer: 192.0.2.50
kube_kubeadm_apiserver_extra_args: {profiling: false}
`,
    "host_vars/cp1.yaml": "ansible_ssh_common_args: -o ProxyCommand='ssh -q -W %h:%p -p 2200 gate@gate.example.com'\n",
  };

  test("ranges, child groups, group_vars and host_vars carry over, in Ansible's order of precedence", () => {
    const result = imported({ "hosts.ini": INI, ...VARIABLES });
    expect(result.hosts.map(({ address, roles, hostname, login }) => [address, roles, hostname, login])).toEqual([
      ["192.0.2.1", "master,node", "cp1", "gate@gate.example.com:2200 > ops@198.51.100.1:22"],
      ["192.0.2.20", "node", "", "jump@198.51.100.9:22 > ops@192.0.2.20:2222"],
      ["192.0.2.24", "node", "", "jump@198.51.100.9:22 > ops@192.0.2.24:2222"],
      ["w09.example.com", "node", "w09.example.com", "jump@198.51.100.9:22 > own@w09.example.com:22"],
      ["w10.example.com", "node", "w10.example.com", "jump@198.51.100.9:22 > own@w10.example.com:22"],
    ]);
    expect(result.hosts[1]).toMatchObject({ labels: { gpu: "a100" }, taints: ["gpu=yes:NoSchedule"] });
    const { metadata, spec } = result.kinds.Cluster;
    expect([metadata.name, spec.image]).toEqual(["quay.local", "kubernetes:v1.32.3-cilium-metrics-server"]);
    expect(spec.hosts.map(({ hostConfig }) => hostConfig.kubelet.maxPods)).toEqual([200, 30, 200]);
    expect(spec.hostConfig).toEqual({ proxy: { http: "http://me:((SECRET))@proxy.example.com:3128" } });
    expect([spec.ssh.sudoPasswdEnv, spec.hosts[1].ssh.passwdEnv]).toEqual(["SUDO_PASSWORD", "SSH_PASSWORD"]);
    expect(result.kinds.ClusterConfiguration).toMatchObject({
      controlPlaneEndpoint: "192.0.2.50:8383",
      networking: { podSubnet: "10.233.64.0/18", serviceSubnet: "10.233.0.0/18", dnsDomain: "quay.local" },
      apiServer: { extraArgs: { profiling: "false" } },
    });
    expect(JSON.stringify(result)).not.toContain("s3cret");
    expect(result.leftOut).toEqual(["ansible_user", "bin_dir", "kube_apiserver_ip"]);
    expect(result.warned).toMatch(/db is neither a master nor a worker.*the file is encrypted/s);
  });

  test("a YAML inventory is read too, and further files override its variables", () => {
    const inventory = `all:
  hosts:
    cp1: {ansible_host: 192.0.2.1, ip: "{{ ansible_host }}", access_ip: 192.0.2.1}
  vars: {kube_version: v1.30.3, kube_vip_enabled: true, kube_vip_controlplane_enabled: yes, kube_vip_address: 192.0.2.100}
  children:
    kube_control_plane: {hosts: {cp1: }}
    kube_node:
      hosts:
        192.0.2.[2:3]:
    calico_rr: {hosts: {}}
`;
    const files = { "hosts.yaml": inventory, "extra.yml": "kube_version: v1.31.4\n" };
    const { hosts, image, kinds } = imported(files, { given: Object.keys(files) });
    expect(hosts.map(({ address, roles }) => `${address} ${roles}`)).toEqual([
      "192.0.2.1 master",
      "192.0.2.2 node",
      "192.0.2.3 node",
    ]);
    expect([image, kinds.Cluster.spec.api]).toEqual(["kubernetes:v1.31.4-calico", { virtualIp: "192.0.2.100" }]);
  });

  test.each([
    ["ip=192.0.2.1", "ip=\"{{ lookup('env', 'IP') }}\"", "2: ip is a template"],
    ["ip=192.0.2.1", "ip='{{ ip }}{{ ip }}'", "2: ip refers to itself"],
    ["ip=192.0.2.1", "ansible_password=two s3cret", "2: the line has something other than name=value"],
    ["ip=192.0.2.1", "ansible_password='s3cret", "2: the line has an open quote"],
    ["cp1 ansible_host", "cp1\u00a0ansible_host", "2: the line has a special space"],
    ["[gpu]", "[ gpu ]", "14: the line is not a section's heading"],
    ["[all:vars]", "[al:vars]", "24: the line names a group that has no section of its own"],
    ["[kube_node]", "[gpu:children]\nkube_node\n[kube_node]", "21: the line makes a group a child of itself"],
    ["[09:10]", "[09:100]", "22: the line has a range that Ansible would refuse"],
    ["[09:10]", "[1:99999999999]", "22: the line makes more than 10000 hosts"],
    ["ansible_host=198.51.100.9", "ansible_host=x.x.x.x", "6: ansible_host is neither an IP address nor a DNS name"],
  ])("with %s changed to %s, the cause is named", (from, to, cause) => {
    const refused = refusal({ "hosts.ini": INI.replace(from, to) });
    expect(refused).toContain(cause);
    expect(refused).not.toContain("s3cret");
  });
});

test("a file of no known tool, and one of sealer, are each told what they are", () => {
  const sealer = "kind: Cluster\nmetadata: {name: a}\nspec: {image: a, hosts: [{ips: [192.0.2.1], roles: [master]}]}\n";
  expect(refusal({ Clusterfile: sealer })).toContain("which Slipway reads as it is");
  expect(refusal({ "hosts.ini": "[web]\none\n" })).toContain("this is not a Clusterfile of sealos");
});
