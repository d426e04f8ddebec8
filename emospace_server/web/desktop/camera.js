// Desktop camera. It uses a perspective projection when zoomed in, and blends into the flat equirectangular
// image when zoomed out.

import { clamp, RADIANS_PER_DEGREE } from "../math.js";

const MIN_SPAN_DEGREES = 20; // a few screen pixels per image pixel
const MAX_PERSPECTIVE_SPAN_DEGREES = 110; // up to this span, straight lines stay straight
const MIN_FLAT_SPAN_DEGREES = 160; // from this span, perspective would stretch the edges too much
const MAX_INITIAL_SPAN_DEGREES = 200;

/** The view direction (`heading` and `pitch`, in degrees) and zoom of the desktop viewport. */
export class Camera {
  heading = 0;
  pitch = 0;
  aspect = 1;
  fov = { horizontal: 240, vertical: 60 };
  /**
   * Undefined until the user zooms; the image then fills the viewport.
   * @type {number | undefined}
   */
  #requestedSpan;

  /** Horizontal extent of the view in degrees, at the scale of its center. */
  get span() {
    const defaultSpan = this.#isFullSphere
      ? MAX_PERSPECTIVE_SPAN_DEGREES
      : Math.min(this.fov.horizontal, this.fov.vertical * this.aspect, MAX_INITIAL_SPAN_DEGREES);
    return clamp(this.#requestedSpan ?? defaultSpan, MIN_SPAN_DEGREES, this.#maxSpan);
  }

  /** Whether the entire image is visible. Setting it resets the zoom and the direction. */
  get isZoomedToFit() {
    return this.span === this.#maxSpan;
  }

  set isZoomedToFit(enabled) {
    this.#requestedSpan = enabled ? Infinity : undefined;
    this.heading = this.pitch = 0;
  }

  get #isFullSphere() {
    return this.fov.vertical === 180;
  }

  get #flatness() {
    return this.isZoomedToFit
      ? 1
      : clamp(
          (this.span - MAX_PERSPECTIVE_SPAN_DEGREES) / (MIN_FLAT_SPAN_DEGREES - MAX_PERSPECTIVE_SPAN_DEGREES),
          0,
          1,
        );
  }

  get #maxSpan() {
    return Math.max(this.fov.horizontal, this.fov.vertical * this.aspect);
  }

  /**
   * Moves the view, within the bounds of the image.
   * @param {number} right distance in viewport widths
   * @param {number} up distance in viewport widths
   */
  pan(right, up) {
    const { span, fov } = this;
    const maxHeading = fov.horizontal === 360 ? Infinity : Math.max(0, fov.horizontal - span) / 2;
    // A perspective view of a full sphere can point straight up, so it needs no vertical margin.
    const verticalExtent = (this.#isFullSphere ? this.#flatness : 1) * (span / this.aspect);
    const maxPitch = Math.max(0, fov.vertical - verticalExtent) / 2;
    this.heading = clamp(this.heading + right * span, -maxHeading, maxHeading) % 360;
    this.pitch = clamp(this.pitch + up * span, -maxPitch, maxPitch);
  }

  /**
   * Zooms about the point (`right`, `up`), in viewport widths from the center.
   * @param {number} factor greater than 1 to zoom in
   */
  zoom(factor, right = 0, up = 0) {
    const previousSpan = this.span;
    this.#requestedSpan = previousSpan / factor;
    const shift = previousSpan / this.span - 1;
    this.pan(right * shift, up * shift);
  }

  /** Clamps the view to the image and returns the panorama shader's view uniforms. */
  computeUniforms() {
    this.pan(0, 0);
    const { span, aspect, heading, pitch } = this;
    const [sine, cosine] = [Math.sin(pitch * RADIANS_PER_DEGREE), Math.cos(pitch * RADIANS_PER_DEGREE)];
    const halfSpanRadians = (span / 2) * RADIANS_PER_DEGREE;
    return {
      rayRight: [halfSpanRadians, 0, 0],
      rayUp: [0, (cosine * halfSpanRadians) / aspect, (-sine * halfSpanRadians) / aspect],
      rayAhead: [0, sine, cosine],
      heading,
      flatness: this.#flatness,
      chartSpan: [span, span / aspect],
      chartPitch: pitch,
    };
  }
}
