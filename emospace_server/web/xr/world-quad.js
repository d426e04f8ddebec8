// A textured quad in world space. The origin is the head position at the last recenter, and -z is forward.

import { decodeBitmap } from "../encoding.js";
import { Texture } from "../gl/program.js";
import { createLatestTaskRunner } from "../latest-task.js";
import { RADIANS_PER_DEGREE } from "../math.js";

/** @import { Sprite } from "../gl/sprites.js" */
/** @import { Hit, Placement } from "../protocol" */
/** @typedef {{ x: number, y: number }} QuadPoint in fractions of the quad's size, from its top left */

/** Displays a panel or caption image, and hit-tests pointer rays against it. */
export class WorldQuad {
  /** The panel id, which stays the same while the panel's values change. */
  id = "";
  /**
   * The hit regions of the image that is displayed.
   * @type {Hit[]}
   */
  hits = [];
  /** Whether the user has hidden the quad. A trigger press or a new panel shows it again. */
  hidden = false;
  #size = [1, 1]; // meters
  #placement = new DOMMatrix();
  #rotation = new DOMMatrix();
  /** @type {ImageBitmap | undefined} */
  #bitmap;
  #texture;
  #runLatestDecode = createLatestTaskRunner();

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.#texture = new Texture(gl, gl.RGBA8);
  }

  get #pose() {
    return this.#rotation.multiply(this.#placement);
  }

  /**
   * Turns the quad about the viewer, until it shows another id.
   * @param {number} yaw degrees, rightward
   */
  setYaw(yaw) {
    this.#rotation = new DOMMatrix().rotate(0, -yaw, 0);
  }

  /**
   * Decodes and displays a drawing. Its size and direction are in degrees, and its distance in meters.
   * @param {string} id
   * @param {Placement & { image: string | OffscreenCanvas, hits: Hit[] }} drawing
   */
  show(id, { image, hits, width, height, yaw, pitch, distance }) {
    if (id !== this.id) {
      this.hits = []; // a press aimed at the old panel must not reach the new one
      this.hidden = false;
      this.setYaw(0);
    }
    this.id = id;
    this.#runLatestDecode(async () => {
      const bitmap = await decodeBitmap(image);
      if (id !== this.id) return bitmap.close();
      const [halfWidth, halfHeight] = [width, height].map(
        (angle) => distance * Math.tan((angle / 2) * RADIANS_PER_DEGREE),
      );
      this.#bitmap?.close();
      this.#bitmap = bitmap;
      this.#size = [2 * halfWidth, 2 * halfHeight];
      this.#placement = new DOMMatrix()
        .rotate(0, -yaw, 0)
        .rotate(pitch, 0, 0)
        .translate(-halfWidth, halfHeight, -distance)
        .scale(2 * halfWidth, -2 * halfHeight);
      this.hits = hits;
    });
  }

  /** Removes the image and its hit regions, and discards an image that is being decoded. */
  clear() {
    this.#bitmap?.close();
    [this.id, this.hits, this.#bitmap] = ["", [], undefined];
  }

  /**
   * Intersects a ray with the quad's plane.
   * @param {DOMMatrix} ray a pose that points along its own -z axis
   * @returns the point and its distance in meters, or undefined if the ray misses or the quad is not shown
   */
  intersectRay(ray) {
    const { m31, m32, m33, m41, m42, m43 } = this.#pose.inverse().multiply(ray);
    const distance = m43 / m33;
    if (this.#bitmap && !this.hidden && m43 > 0 && m33 > 0)
      return { x: m41 - distance * m31, y: m42 - distance * m32, distance };
  }

  /**
   * Returns the hit region that contains a point, if any.
   * @param {QuadPoint} point
   */
  findHit({ x, y }) {
    return this.hits.find(
      ({ left, top, width, height }) => x >= left && x < left + width && y >= top && y < top + height,
    );
  }

  /**
   * Returns the quad's sprite, or no sprites while it is hidden or has no image.
   * @returns {Sprite[]}
   */
  getSprites() {
    return this.#bitmap && !this.hidden
      ? [{ pose: this.#pose, image: { texture: this.#texture, bitmap: this.#bitmap } }]
      : [];
  }

  /**
   * Returns the pose of a sprite that covers a hit region.
   * @param {Hit} hit
   */
  getHitPose({ left, top, width, height }) {
    return this.#pose.translate(left, top).scale(width, height);
  }

  /**
   * Returns the pose of a square sprite centered on a point.
   * @param {QuadPoint} point
   * @param {number} radius half the side, in meters
   */
  getCursorPose({ x, y }, radius) {
    const [radiusX, radiusY] = this.#size.map((side) => radius / side);
    return this.#pose.translate(x - radiusX, y - radiusY).scale(2 * radiusX, 2 * radiusY);
  }
}
