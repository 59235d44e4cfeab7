import { badInput, type SlipwayError } from "../errors/slipway-error.js";
import type { ReadImage } from "../oci/read-image.js";

export function oldImage(): SlipwayError {
  return badInput({
    code: "OLD_IMAGE_FORMAT",
    message: "the image is in the format of sealer 0.8 or older, which neither Slipway nor newer sealers read",
    next: "make a base with `slipway image create`, name it in your Kubefile's FROM, and run `slipway image build`",
  });
}

export function refuseOldImage({ platforms }: ReadImage): void {
  if (platforms.some(({ config }) => config.value.kind === "Image")) throw oldImage();
}
