import { refused, type SlipwayError } from "../errors.js";
import { imageKey } from "../images/reference.js";
import { show } from "../messages.js";

export const NOT_PERMITTED = "NOT_PERMITTED";

/** Each list holds patterns, in which * matches any text. An absent list sets no limit. */
export interface AccessLimits {
  clusters?: string[] | undefined;
  pools?: string[] | undefined;
  images?: string[] | undefined;
  /**
   * The image names that the caller may create, move and remove. Other callers run the images behind these names, so a
   * caller with any limit owns none by default.
   */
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
    next: "ask the administrator of this Slipway for wider access",
  });

/** The clusters, agent pools and images that a caller may see and change. */
export class AccessScope {
  readonly limits: AccessLimits;

  constructor({ clusters, pools, images, ownImages }: AccessLimits) {
    this.limits = { clusters, pools, images, ownImages };
  }

  get isUnlimited(): boolean {
    const { clusters, pools, images, ownImages } = this.limits;
    return !clusters && !pools && !images && !ownImages;
  }

  /** A cluster whose pool is unknown is out of scope for a caller that is limited to pools. */
  hasCluster(name: string, pool: string | undefined): boolean {
    const { clusters, pools } = this.limits;
    return matches(clusters, name) && (pool ? matches(pools, pool) : !pools);
  }

  /** Whether the scope includes the pool and all its clusters. */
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
