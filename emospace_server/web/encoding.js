// Base64 and bitmap conversions. The JSON protocol carries binary data as base64.

/**
 * Decodes a base64 string.
 * @param {string} base64
 */
export function base64ToBlob(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Blob([bytes]);
}

/**
 * Encodes a blob as base64, without a data URL prefix.
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
export function blobToBase64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/^.*?base64,/, ""));
    reader.onerror = () => reject(new Error("That file could not be read."));
    reader.readAsDataURL(blob);
  });
}

/**
 * Decodes an image off the main thread, with bottom-up rows as WebGL textures expect.
 * @param {string | OffscreenCanvas} image a base64-encoded image file, or a canvas
 */
export async function decodeBitmap(image) {
  const source = typeof image === "string" ? base64ToBlob(image) : image;
  const options = /** @type {const} */ ({ imageOrientation: "flipY", premultiplyAlpha: "premultiply" });
  const bitmap = await createImageBitmap(source, options).catch(() => {
    throw new Error("A picture arrived damaged, and is not shown.");
  });
  return Math.max(bitmap.width, bitmap.height) > SAFE_TEXTURE_SIZE ? fitToMaxTextureSize(bitmap) : bitmap;
}

/**
 * Creates an opaque 1x1 bitmap.
 * @param {number} gray sRGB level, from 0 to 255
 */
export function createGrayBitmap(gray) {
  const canvas = new OffscreenCanvas(1, 1);
  canvas.getContext("2d")?.putImageData(new ImageData(Uint8ClampedArray.of(gray, gray, gray, 255), 1), 0, 0);
  return canvas.transferToImageBitmap();
}

const SAFE_TEXTURE_SIZE = 4096; // pixels per side that every device supports, phones included
/** @type {number | undefined} */
let maxTextureSize;

/**
 * Downscales a full-resolution final that exceeds this device's MAX_TEXTURE_SIZE.
 * @param {ImageBitmap} bitmap
 */
async function fitToMaxTextureSize(bitmap) {
  maxTextureSize ??= new OffscreenCanvas(1, 1)
    .getContext("webgl2")
    ?.getParameter(WebGL2RenderingContext.MAX_TEXTURE_SIZE);
  const scale = (maxTextureSize ?? SAFE_TEXTURE_SIZE) / Math.max(bitmap.width, bitmap.height);
  if (scale >= 1) return bitmap;
  const [resizeWidth, resizeHeight] = [bitmap.width, bitmap.height].map((side) => Math.round(side * scale));
  return createImageBitmap(bitmap, { resizeWidth, resizeHeight, resizeQuality: "high" }).finally(() =>
    bitmap.close(),
  );
}
