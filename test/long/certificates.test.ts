import { X509Certificate } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { markOfImage } from "../support/lab-registry.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";

const PKI = "/etc/kubernetes/pki";
const CERTS = "/var/lib/sealer/data/lab/rootfs/certs";

/** Signs every leaf certificate of a host again, to end now. The CA comes in variables, for a worker has no key. */
const EXPIRE = `set -euo pipefail
  expired() {
    local old
    old=$(cat)
    # openssl signs only a request, and makes one only with the key. The CA's stands in until the last step.
    openssl x509 -key "$1.key" <<<"$old" | openssl x509 -x509toreq -copy_extensions copyall -key "$1.key" |
      openssl x509 -req -CA "$1.crt" -CAkey "$1.key" -copy_extensions copyall -set_serial "$RANDOM" -days 0 \\
        -force_pubkey <(openssl x509 -pubkey -noout <<<"$old")
  }
  rewrite() { local new; new=$(expired "$1" <"$2" && sed '/BEGIN CERTIFICATE/,/END CERTIFICATE/d' "$2"); echo "$new" >"$2"; }
  echo "$CA_CRT" >/run/ca.crt; echo "$CA_KEY" >/run/ca.key
  systemctl stop kubelet
  rewrite /run/ca /var/lib/kubelet/pki/kubelet-client-current.pem
  [ -e ${PKI}/ca.key ] || exit 0
  cd ${PKI}
  for name in apiserver apiserver-kubelet-client; do rewrite ca $name.crt; done
  for name in apiserver-etcd-client etcd/{server,peer,healthcheck-client}; do rewrite etcd/ca $name.crt; done
  rewrite front-proxy-ca front-proxy-client.crt
  for file in ../{admin,controller-manager,scheduler}.conf /root/.kube/config; do
    data=$(awk '/client-certificate-data/ { print $2 }' $file | base64 -d | expired ca | base64 -w0)
    sed -i "s|client-certificate-data: .*|client-certificate-data: $data|" $file
  done
  rewrite /var/lib/slipway/registry-ca ${CERTS}/sea.hub.crt
  cp ${CERTS}/sea.hub.crt /opt/slipway-image/registry/tls.crt`;

describeInLab("certificates, on real hosts", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(5);
  });
  afterAll(() => lab.down());
  inOrder();

  // The user's own endpoint: a name for the second worker, which passes connections on to one master.
  const fileOf = (masters, certSANs, dnsNames = []) =>
    lab.fileOf(
      masters,
      [4],
      {
        hostAliases: [{ ip: lab.address(5), hostnames: ["api.lab"] }],
        registry: { localRegistry: { cert: { subjectAltName: { dnsNames } } } },
      },
      { kind: "ClusterConfiguration", controlPlaneEndpoint: "api.lab:8443", apiServer: { certSANs } },
    );
  const served = async (number, port) =>
    new X509Certificate(
      await lab.onHost(
        number,
        `openssl s_client -connect ${lab.address(number)}:${port} </dev/null 2>/dev/null | openssl x509 || true`,
      ),
    );
  const daysLeft = (certificate) => Math.round((Date.parse(certificate.validTo) - Date.now()) / 86_400_000);
  const balance = () =>
    lab.onHost(
      5,
      `systemd-run --collect --unit balancer systemd-socket-activate -l 8443 /lib/systemd/systemd-socket-proxyd ${lab.address(1)}:6443`,
    );

  test("a new cluster has ten-year certificates, the user's endpoint and names, and no join token left", async () => {
    await balance();
    await lab.json("apply", "-f", fileOf([1, 2], ["first.lab"]), "--yes");
    await lab.useMaster(1);
    await lab.expectReadyNodes(1, 2, 4);
    expect(await lab.onHost(4, "grep server: /etc/kubernetes/kubelet.conf")).toContain("https://api.lab:8443");
    expect(await lab.succeeds(lab.slipway("kubeconfig"))).toContain("https://api.lab:8443");
    expect((await served(2, 6443)).subjectAltName).toMatch(/DNS:api\.lab.*DNS:first\.lab/);
    expect([await served(2, 6443), await served(2, 2379), await served(2, 5000)].map(daysLeft)).toEqual([
      3650, 3650, 3650,
    ]);
    const { certificates, problems } = await lab.json("cert", "check");
    expect([problems, certificates.filter((each) => each.daysLeft < 3640)]).toEqual([[], []]);
    expect(certificates).toContainEqual(expect.objectContaining({ host: lab.address(4), name: "kubelet" }));
    await eventually(async () =>
      expect(await lab.kubectl("-n", "kube-system", "get", "secrets", "-o", "name")).not.toContain("bootstrap-token"),
    );
  });

  test("cert renew adds a name and sets a lifetime, while one API server always answers", async () => {
    const ready = (number) => `curl -fsk -m 5 https://${lab.address(number)}:6443/readyz`;
    const loop = `while sleep 0.2; do ${ready(1)} || ${ready(2)} || ${ready(1)} || echo -n missed; echo; done >/var/log/calls.log`;
    await lab.onHost(4, `systemd-run --collect --unit caller bash -c '${loop}'`);
    await lab.json("cert", "renew", "--san", "second.lab,192.0.2.9", "--lifetime", "400d", "--yes");
    const calls = (await lab.onHost(4, "systemctl stop caller; cat /var/log/calls.log")).trimEnd().split("\n");
    expect([...new Set(calls)]).toEqual(["ok"]);
    for (const number of [1, 2]) {
      expect((await served(number, 6443)).subjectAltName).toMatch(/first\.lab.*second\.lab.*192\.0\.2\.9/);
      for (const port of [6443, 2379, 2380, 5000])
        expect(daysLeft(await served(number, port)), `port ${port}`).toBe(400);
    }
  });

  test("apply brings the file's new names to the running masters, and a new master gets them all", async () => {
    const file = fileOf([1, 2, 3], ["first.lab", "third.lab"], ["images.lab"]);
    expect((await lab.json("apply", "-f", file, "--yes")).plan.warnings).toEqual([]);
    for (const number of [1, 2, 3]) {
      const { subjectAltName } = await served(number, 6443);
      for (const name of ["first.lab", "second.lab", "third.lab"]) expect(subjectAltName).toContain(name);
      expect((await served(number, 5000)).subjectAltName).toContain("images.lab");
    }
    expect(await lab.json("plan", "-f", file)).toMatchObject({ steps: [] });
  });

  test("a cluster whose leaf certificates have all expired works again after cert renew", async () => {
    const [certificate, key] = await Promise.all(["crt", "key"].map((kind) => lab.onHost(1, `cat ${PKI}/ca.${kind}`)));
    for (const number of [1, 2, 3, 4]) await lab.onHost(number, `CA_CRT='${certificate}' CA_KEY='${key}'; ${EXPIRE}`);
    // Connections that are open would go on working.
    await lab.power("stop", 1, 2, 3, 4);
    await lab.power("start", 1, 2, 3, 4);
    const status = await lab.slipway("status");
    expect([status.code, status.stderr]).toEqual([1, expect.stringContaining("run `slipway cert renew`")]);
    const { problems } = await lab.json("cert", "check");
    expect(problems).toMatchObject(lab.addresses(1, 2, 3, 4).map((host) => ({ code: "CERTIFICATE_EXPIRED", host })));

    await lab.json("cert", "renew", "--yes");
    expect(await lab.onHost(3, `cat ${PKI}/ca.crt`)).toBe(certificate);
    await lab.useMaster(3);
    await lab.expectEtcdMembers(1, 2, 3);
    expect(await markOfImage(lab, 4, "library/busybox:lab")).toBe("");
    await eventually(() => lab.expectReadyNodes(1, 2, 3, 4));
    expect(await lab.onHost(2, "HOME=/root kubectl get --raw /readyz")).toBe("ok");
    for (const number of [1, 2, 3]) expect(daysLeft(await served(number, 6443))).toBe(3650);
    expect((await lab.json("cert", "check")).problems).toEqual([]);
  });
});
