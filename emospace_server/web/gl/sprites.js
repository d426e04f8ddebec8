// Draws alpha-blended, rounded quads in world space.

import { createGrayBitmap } from "../encoding.js";
import { createProgram, Texture } from "./program.js";

/**
 * @typedef {object} Sprite
 * @property {DOMMatrix} pose maps the unit square to world space
 * @property {number[]} [color] sRGB and alpha, from 0 to 1
 * @property {number} [radius] corner radius in meters
 * @property {{ texture: Texture, bitmap: ImageBitmap }} [image]
 */
/** @typedef {(viewProjection: DOMMatrix, sprites: Sprite[]) => void} DrawSprites */

const TEXTURE_UNIT = 2; // the panorama uses units 0 and 1

/**
 * Compiles the sprite shader.
 * @param {WebGL2RenderingContext} gl
 * @returns {Promise<DrawSprites>} draws sprites in list order
 */
export async function createSpriteRenderer(gl) {
  const draw = await createProgram(gl, "sprite", [0, 0, 1, 0, 0, 1, 1, 1]);
  const whiteImage = { texture: new Texture(gl, gl.RGBA8), bitmap: createGrayBitmap(255) };
  return (viewProjection, sprites) => {
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    for (const { pose, color = [1, 1, 1, 1], radius = 0, image = whiteImage } of sprites) {
      image.texture.bind(TEXTURE_UNIT, image.bitmap);
      const size = [Math.hypot(pose.m11, pose.m12, pose.m13), Math.hypot(pose.m21, pose.m22, pose.m23)];
      draw({
        matrix: viewProjection.multiply(pose).toFloat32Array(),
        image: TEXTURE_UNIT,
        color,
        size,
        radius,
      });
    }
    gl.disable(gl.BLEND);
  };
}
