import { refused, type SlipwayError } from "../errors.js";
import { imageKey } from "../images/reference.js";
import { show } from "../messages.js";

export const NOT_PERMITTED = "NOT_PERMITTED";

/** Patterns, in which * stands for any text. A list that is absent limits nothing. */
export interface AccessLimits {
  clusters?: string[] | undefined;
  pools?: string[] | undefined;
  images?: string[] | undefined;
  /** The names that may be given, moved and removed. Others run what these stand for, so with any limit, absent means none. */
  ownImages?: string[] | undefined;
}

function matches(patterns: string[] | undefined, name: string): boolean {
  const asExpression = (pattern: string): RegExp =>
    new RegExp(`^${pattern.replace(/[\\^$.+?()[\]{}|]/g, "\\$&").replace(/\*+/g, ".*")}$`);
  return patterns?.some((pattern) => asExpression(pattern).test(name)) ?? true;
}

export const notPermitted = (what: string): SlipwayError =>
  refused({
    code: NOT_PERMITTED,
    message: `you may not ${what}`,
    next: "ask whoever runs this Slipway for wider access",
  });

/** The clusters, agent pools and images that a caller may see and touch. */
export class AccessScope {
  readonly limits: AccessLimits;

  constructor({ clusters, pools, images, ownImages }: AccessLimits) {
    this.limits = { clusters, pools, images, ownImages };
  }

  get isUnlimited(): boolean {
    const { clusters, pools, images, ownImages } = this.limits;
    return !clusters && !pools && !images && !ownImages;
  }

  /** A pool that is not known is within no limit. */
  hasCluster(name: string, pool: string | undefined): boolean {
    const { clusters, pools } = this.limits;
    return matches(clusters, name) && (pool ? matches(pools, pool) : !pools);
  }

  /** With all its clusters. */
  hasPool(pool: string): boolean {
    return !this.limits.clusters && matches(this.limits.pools, pool);
  }

  hasImage(name: string): boolean {
    return matches(this.limits.images, imageKey(name)) || this.ownsImage(name);
  }

  requireImage(name: string): void {
    if (!this.hasImage(name)) throw notPermitted(`use the image ${show(name)}`);
  }

  requireOwnImage(name: string): void {
    if (!this.ownsImage(name))
      throw notPermitted(
        name ? `change what the image name ${show(name)} stands for` : "load an image without naming it",
      );
  }

  private ownsImage(name: string): boolean {
    return this.isUnlimited || (name !== "" && matches(this.limits.ownImages ?? [], imageKey(name)));
  }
}
