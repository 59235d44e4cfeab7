import type { Document } from "../../../lib/cluster/kubeadm-settings.js";
import { digestOf } from "../../../lib/digest.js";
import { failed, toFailure } from "../../../lib/errors.js";
import { KEEP_HOST_SETTINGS, settingsKeptFromImage } from "../../../lib/hosts/host-changes.js";
import { renderCode, type ScriptVariables, scriptSource } from "../../../lib/hosts/render-script.js";
import { decodeValue, encodeValue, TOML, valueAt } from "../../../lib/hosts/settings/documents.js";
import {
  documentIn,
  type HostReading,
  layoutOf,
  parseReading,
  planSwitch,
  SETTINGS_SCRIPT,
  type Switch,
} from "../../../lib/hosts/settings/ledger.js";
import { AUDIT_POLICY } from "../../../lib/hosts/settings/readers.js";
import type { HostSetting, SettingsScope, SettingsTurn } from "../../../lib/hosts/settings/setting.js";
import { hostConfigDigest, wantedSettings } from "../../../lib/hosts/settings/wanted-settings.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import { clusterEnv, type Script, type Step, type StepOutputs, throughHostAgent } from "../../../lib/steps/step.js";

const UNDO_SCRIPTS = ["lib/hosts/scripts/containerd.sh", SETTINGS_SCRIPT, "lib/hosts/settings/undo-settings.sh"];
const ALL_SCRIPTS = [...UNDO_SCRIPTS, "lib/hosts/settings/hosts-folder.sh", "lib/hosts/settings/switch-settings.sh"];
const NEXT = "correct the Clusterfile or the host, then run the same command again";
const CONFIRM = 'confirm_change ${paths[@]+"${paths[@]}"}';

/** The kubelet's file and the modules that provide the network's sysctls are there only once a host has joined. */
const needsNode = ({ effects }: HostSetting): boolean =>
  effects.some(
    (effect) =>
      (effect.type === "entry" && effect.file === "kubelet") ||
      (effect.type === "sysctl" && effect.path.startsWith("net/")),
  );

/** One change of a host's settings, which ends by being confirmed or taken back. */
export class SettingsChange {
  /** The entries that the kubelet's file has once the change is made, to compare with what the kubelet runs with. */
  kubeletEntries: Switch["ledger"]["entries"] = [];
  /** The units that the changed Configs name as their readers. */
  private configReaders: string[] = [];
  private outputs: StepOutputs = {};

  constructor(private readonly step: Step) {}

  /** Runs the image's scripts that copy changed Configs to their places. `apply` then restarts their readers. */
  async installConfigs({ configs, scripts, restarts }: SettingsTurn): Promise<void> {
    if (configs.length === 0) return;
    this.configReaders = configs.flatMap((path) => this.step.recipe.configReaders[path]?.names ?? []);
    const { image_env } = clusterEnv(this.step);
    await this.run("installing the changed Configs", scriptSource("lib/hosts/settings/install-configs.sh"), {
      ...this.timer(),
      paths: configs,
      scripts,
      restarts,
      installs_audit_policy: configs.includes(AUDIT_POLICY.config),
      image_env: [...image_env, `${KEEP_HOST_SETTINGS}=${settingsKeptFromImage(this.step.recipe)}`],
    });
  }

  /** Checks what can be checked beforehand, then writes the settings and restarts what reads them. */
  async apply(scope: SettingsScope): Promise<void> {
    const reading = await this.read();
    const all = scope === "none" ? [] : wantedSettings(this.step.recipe, this.step.host, layoutOf(reading));
    const { wanted, untouched } = within(scope, all, reading.ledger.settings, INPUT.configs.read(this.step));
    if (scope === "all") this.outputs = { [OUTPUTS.hostConfig]: hostConfigDigest(all) };
    const isLeaving = scope === "none";
    if (!isLeaving) requireSharedFiles(reading, wanted);
    const change = planSwitch(reading, wanted, untouched);
    // Nothing reads these files before the rollout has restarted it with its new flags.
    if (scope === "for-new-flags") change.restarts = change.restarts.filter((name) => !name.startsWith("kube-"));
    const { ledger, files, sysctls, modules, texts } = change;
    this.kubeletEntries = ledger.entries.filter(({ file }) => file === "kubelet");
    const writes = files.length + sysctls.length + modules.length + change.restarts.length;
    if (writes === 0 && digestOf(ledger) === digestOf(reading.ledger) && !reading.isUnconfirmed) return;
    // A repair or an upgrade must not stop for an entry that the host had before it.
    if (texts.containerd && !isLeaving && scope !== "kept") await this.checkContainerd(texts.containerd, change);
    const holdsLogin = ledger.settings.some(({ name, isSecret }) => isSecret && name.startsWith("containerd."));
    await this.run("changing the host's settings", scriptSource("lib/hosts/settings/write-settings.sh"), {
      ...this.timer(),
      files: files.flatMap(({ path, mode, owner, content }) => [path, mode, owner, content]),
      kept_files: change.keptFiles,
      needed_units: [
        ...this.configReaders,
        ...change.restarts.filter((name) => wanted.some(({ restarts }) => restarts.includes(name))),
      ],
      modules,
      sysctls: sysctls.flatMap(({ path, value }) => [path, value]),
      kept_sysctls: change.keptSysctls,
      containerd_text: texts.containerd ?? "",
      containerd_mode: holdsLogin ? "600" : "",
      kubelet_text: texts.kubelet ?? "",
      resets_kubelet_state: change.resetsKubeletState,
      ledger: ledger.settings.length > 0 ? JSON.stringify(ledger) : "",
      // The repair restarts the node's own units, once it has put back what else they lack.
      restarts: change.restarts.filter((name) => scope !== "files" || !/^(kubelet|containerd|docker)$/.test(name)),
      is_leaving: isLeaving,
    });
  }

  /** Makes the change last. `configs` are the Configs that it has made live. */
  async confirm(configs: string[] = []): Promise<StepOutputs> {
    await this.run("confirming the host's settings", CONFIRM, { paths: configs });
    return this.outputs;
  }

  /** Marks the host, so that a later plan gives it a turn even if this one ends before the change is made. */
  markTurn(): Promise<void> {
    return this.run("marking the node's turn", '(umask 077 && mkdir -p "$undo")');
  }

  /** The connection that made the change outlives a restart of sshd, and so does not show that the login still works. */
  async requireLogin(): Promise<void> {
    const request = {
      host: this.step.host,
      script: renderCode("true"),
      deadlineSeconds: 60,
      marker: undefined,
      secrets: [],
    };
    await throughHostAgent(this.step.context)(this.step.command.pool, { ...request, logsInAnew: true }).catch(
      (error: unknown) => {
        const output = toFailure(error)
          .problems.map(({ message }) => message)
          .join("\n");
        throw failed({
          code: "SETTING_TAKEN_BACK",
          message: "with the new settings, Slipway cannot log in to the host",
          output,
        });
      },
    );
  }

  /** Also takes back a change that an earlier, interrupted operation has left unconfirmed. */
  takeBack(): Promise<void> {
    return this.run("taking the change back", "take_back");
  }

  private async read(): Promise<HostReading> {
    const lines = (await this.step.read(this.script("reading the host's settings", "print_settings"))).split("\n");
    return parseReading((name) =>
      lines.filter((line) => line.startsWith(`${name}=`)).map((line) => line.slice(name.length + 1)),
    );
  }

  /** containerd itself reads the new file first. It would start with a key that it ignores, or that a drop-in overrides. */
  private async checkContainerd(text: string, { ledger }: Switch): Promise<void> {
    const dump = async (config: string): Promise<{ document: Document; warnings: string }> => {
      const code = `dump_containerd_config "$config" 2>"$state/dump.log" || fail "$(<"$state/dump.log")"
printf '\\0'; cat "$state/dump.log"; rm "$state/dump.log"`;
      const printed = await this.step.read(this.script("containerd's check of its configuration", code, { config }));
      const [toml = "", warnings = ""] = printed.split("\0");
      return { document: TOML.parse(toml), warnings };
    };
    const own = TOML.parse(text);
    const whole = await dump(text);
    const hasImports = [own.imports, whole.document.imports].some((paths) => Array.isArray(paths) && paths.length > 0);
    const alone = hasImports ? await dump(TOML.render({ ...own, imports: [] })) : whole;
    const isMigrated = own.version !== alone.document.version;
    const problems = ledger.entries.flatMap(({ file, path, text: value }) => {
      if (file !== "containerd") return [];
      const [wanted, alonesValue, wholesValue] = [
        decodeValue(TOML, value),
        ...[alone, whole].map(({ document }) => dumpedValue(document, path)),
      ];
      const isWarnedOf = alone.warnings.split("\n").some((line) => /unknown key/i.test(line) && namesKey(line, path));
      const problem = (what: string, next: string): { code: string; message: string; next: string }[] => [
        { code: "SETTING_HAS_NO_EFFECT", message: `containerd's ${path.join(".")} ${what}; nothing was changed`, next },
      ];
      if (isWarnedOf || (!isMigrated && wanted && alonesValue === undefined))
        return problem(
          "is not a key that this containerd knows",
          "compare it with `containerd config default` on the host",
        );
      if (encodeValue(TOML, alonesValue) === encodeValue(TOML, wholesValue)) return [];
      const next =
        "remove the setting, or the drop-in; before containerd 2.0, a drop-in replaces a plugin's whole table";
      return problem("is overridden by a file that config.toml imports", next);
    });
    if (problems.length > 0) throw failed(...problems);
  }

  /** The host waits until the step's deadline has passed, by when Slipway has ended the change if it can. */
  private timer(): ScriptVariables {
    const code = [...UNDO_SCRIPTS, "lib/hosts/settings/take-back-later.sh"].map(scriptSource).join("\n");
    const take_back_script = renderCode(code, { rootfs: this.step.recipe.rootfs, attempt: this.attempt });
    return { seconds: this.step.remainingSeconds, take_back_script };
  }

  private get attempt(): string {
    const { operation, round, epoch } = this.step.command;
    return `${operation} ${round} ${epoch}`;
  }

  private script(title: string, code: string, variables: ScriptVariables = {}): Script {
    const all = { ...clusterEnv(this.step), attempt: this.attempt, ...variables };
    return { title, text: renderCode([...ALL_SCRIPTS.map(scriptSource), code].join("\n"), all), next: NEXT };
  }

  /** A retried step must not skip a script that has succeeded, since the change may have been taken back meanwhile. */
  private run(title: string, code: string, variables: ScriptVariables = {}): Promise<void> {
    const { step, dispatch } = this.step.command;
    return this.step.change(this.script(title, code, variables), {
      name: `${step} ${title} ${this.attempt} ${dispatch}`,
    });
  }
}

/** Splits the settings into those that a step of this scope puts in place, and those that it leaves as they are. */
function within(
  scope: SettingsScope,
  all: HostSetting[],
  present: HostSetting[],
  paths: string[],
): { wanted: HostSetting[]; untouched: HostSetting[] } {
  if (scope === "before-join")
    return { wanted: all.filter((setting) => !needsNode(setting)), untouched: present.filter(needsNode) };
  const isFile = ({ name }: HostSetting): boolean => name.startsWith("/");
  if (scope === "files")
    return { wanted: all.filter(isFile), untouched: present.filter((setting) => !isFile(setting)) };
  const isNamed = ({ name }: HostSetting): boolean => paths.includes(name);
  if (scope === "for-new-flags")
    return { wanted: all.filter(isNamed), untouched: present.filter((setting) => !isNamed(setting)) };
  if (scope !== "kept") return { wanted: all, untouched: [] };
  const isEntry = ({ effects }: HostSetting): boolean => effects.every(({ type }) => type === "entry");
  const wanted = all.filter((setting) => isEntry(setting) && present.some(({ digest }) => digest === setting.digest));
  const isIn = (settings: HostSetting[], { name }: HostSetting): boolean => settings.some((each) => each.name === name);
  // An entry that the file no longer has goes now, since it may be what the next version refuses.
  const stays = (setting: HostSetting): boolean => !isEntry(setting) || (isIn(all, setting) && !isIn(wanted, setting));
  return { wanted, untouched: present.filter(stays) };
}

function requireSharedFiles(reading: HostReading, wanted: HostSetting[]): void {
  const files = wanted.flatMap(({ effects }) =>
    effects.flatMap((effect) => (effect.type === "entry" ? effect.file : [])),
  );
  for (const file of new Set(files)) {
    const document = documentIn(reading, file);
    const isUsable = file === "kubelet" ? document?.kind : Number(document?.version) >= 2;
    if (isUsable) continue;
    const [path, what] =
      file === "kubelet"
        ? ["/var/lib/kubelet/config.yaml", "a KubeletConfiguration"]
        : [`/etc/${reading.containerdUnit}/config.toml`, "TOML with a `version` of 2 or later"];
    const message = `hostConfig.${file} is merged into ${path}, which is missing or is not ${what}`;
    throw failed({
      code: "SETTING_HAS_NO_EFFECT",
      message,
      next: "correct that file, then run the same command again",
    });
  }
}

/** containerd 2 prints the keys of version 2's CRI table in the two tables that it has made of it. */
function dumpedValue(dump: Document, path: string[]): unknown {
  const [top = "", plugin = "", ...rest] = path;
  const plugins =
    plugin === "io.containerd.grpc.v1.cri" ? ["io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"] : [];
  return [...plugins.map((each) => [top, each, ...rest]), path]
    .map((candidate) => valueAt(dump, candidate))
    .find((value) => value !== undefined);
}

/** containerd's warning gives the path to an unknown key, with spaces between its parts. */
const namesKey = (line: string, path: string[]): boolean => {
  const unknown = /\bkey=(?:"([^"]*)"|(\S+))/.exec(line)?.slice(1).find(Boolean);
  return unknown !== undefined && ` ${path.join(" ")} `.includes(` ${unknown} `);
};
