import { posix } from "node:path";
import { actionOf } from "../../../../lib/clusterfile/plugins/phases.js";
import { formatTaint } from "../../../../lib/clusterfile/taints.js";
import type { ApplicationSpec, ClusterSpec, ConfigSpec, Hook, HostSettings } from "../../../../lib/contracts/types.js";
import { appFolder } from "../../../../lib/names.js";
import { envList, type Fields, given } from "./fields.js";

const document = (kind: string, name: string, spec: Fields): Fields => ({
  apiVersion: kind === "Application" ? "sealer.io/v2" : "sealer.io/v1",
  kind,
  metadata: { name },
  spec,
});

function hookDocument(hook: Hook): Fields {
  const { name, script: data, roles, addresses, selector, onFirstMaster } = hook;
  const on = onFirstMaster ? "master0" : selector || addresses.join();
  return document(
    "Plugin",
    name,
    given({ type: "SHELL", action: actionOf(hook), scope: on ? "" : roles.join("|"), on, data }),
  );
}

function hostSettingsDocuments(all: Record<string, HostSettings>): Fields[] {
  const values: Record<string, (settings: HostSettings) => string[]> = {
    HOSTNAME: ({ hostname }) => (hostname ? [hostname] : []),
    LABEL: ({ labels }) => envList(labels),
    TAINT: ({ taints }) => taints.map(formatTaint),
  };
  return Object.entries(values).flatMap(([type, valuesOf]) => {
    const lines = Object.entries(all).flatMap(([address, each]) =>
      valuesOf(each).map((value) => `${address} ${value}\n`),
    );
    return lines.length > 0 ? [document("Plugin", type.toLowerCase(), { type, data: lines.join("") })] : [];
  });
}

const fileFields = ({ path, data, merge, process }: ConfigSpec): Fields => ({
  ...given({ path, strategy: merge ? "merge" : "", process: process.join("|") }),
  data,
});

function applicationDocuments(name: string, application: ApplicationSpec | undefined): Fields[] {
  const configs = application?.apps.map((app) => {
    const files = app.files.map((file) =>
      fileFields({ ...file, path: file.path.slice(appFolder(app.name).length + 1) }),
    );
    return given({ name: app.name, env: envList(app.env), launch: given({ cmds: app.commands }), files });
  });
  const launch = application?.launch && { launchApps: application.launch.names };
  const spec = { ...given({ cmds: application?.commands, configs }), ...launch };
  return Object.keys(spec).length > 0 ? [document("Application", name, spec)] : [];
}

/** Those that follow the Cluster. */
export function otherDocuments(spec: ClusterSpec): Fields[] {
  return [
    ...Object.entries(spec.kubeadmDocuments).map(([kind, text]) => ({ kind, ...JSON.parse(text) })),
    ...spec.configs.map((config) => document("Config", posix.basename(config.path), fileFields(config))),
    ...spec.hooks.map(hookDocument),
    ...hostSettingsDocuments(spec.hostSettings),
    ...applicationDocuments(spec.name, spec.application),
  ];
}
