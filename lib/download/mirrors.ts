import { badInput } from "../errors/slipway-error.js";
import { canonicalRegistry, isRegistryAddress } from "../oci/reference.js";

/** `URL` serves every site at URL/<site>/, and `SITE=URL` serves one at URL. */
export class Mirrors {
  readonly #bySite = new Map<string, URL>();

  constructor(given: string[]) {
    for (const text of given) {
      const [, site = "", address = ""] = /^(?:([^=/]+)=)?(https?:\/\/.+)$/.exec(text) ?? [];
      if (!URL.canParse(address) || (site && !isRegistryAddress(site))) {
        const next = "write https://mirror.example.com/all or docker.io=https://mirror.example.com";
        throw badInput({ code: "BAD_MIRROR", message: "a mirror is neither URL nor SITE=URL", next });
      }
      this.#bySite.set(canonicalRegistry(site), new URL(address.replace(/\/*$/, "/")));
    }
  }

  /** Where the site's top folder is mirrored, if anywhere. */
  of(site: string): URL | undefined {
    const all = this.#bySite.get("");
    return this.#bySite.get(site) ?? (all && new URL(`./${site}/`, all));
  }

  rewrite(url: URL): URL {
    const mirror = this.of(url.host);
    return mirror ? new URL(`.${url.pathname}${url.search}`, mirror) : url;
  }
}
