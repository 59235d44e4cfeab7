import { readFileSync } from "node:fs";
import { join } from "node:path";
import { untar } from "./image-bench.js";

/** One platform of a stored image, read from its archive: its files once the layers are applied, and its settings. */
export async function savedImage({ image, folder }, name, architecture = "amd64") {
  const { file } = await image("save", name, "--to", join(folder, "saved.tar"));
  const archive = await untar(readFileSync(file));
  const blob = ({ digest }) => archive[`blobs/${digest.replace(":", "/")}`];
  const top = JSON.parse(blob(JSON.parse(archive["index.json"]).manifests[0]));
  const entry = top.manifests?.find(({ platform }) => platform.architecture === architecture);
  const manifest = entry ? JSON.parse(blob(entry)) : top;
  const [files, modes, bytes] = [{}, {}, {}];
  for (const layer of manifest.layers) {
    const entries = Object.entries(await untar(blob(layer)));
    for (const [path] of entries.filter(([each]) => each.includes(".wh."))) {
      const gone = path.replace(/\/\.wh\.\.wh\.\.opq$|\.wh\./, "");
      for (const each of Object.keys(files)) if (`${each}/`.startsWith(`${gone}/`)) delete files[each];
    }
    for (const [path, content] of entries.filter(([each]) => !each.includes(".wh."))) {
      files[path] = content.header.linkname ? `-> ${content.header.linkname}` : String(content);
      bytes[path] = content;
      modes[path] = content.header.mode;
    }
  }
  const extension = JSON.parse(manifest.annotations["sealer.image.extension"]);
  return { files, modes, bytes, extension, labels: JSON.parse(blob(manifest.config)).config.Labels };
}
