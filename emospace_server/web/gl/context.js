// WebGL context creation and recovery.

/**
 * Creates the page's WebGL 2 context, and throws if the browser has none.
 * @param {HTMLCanvasElement} canvas
 */
export function createGlContext(canvas) {
  const gl = canvas.getContext("webgl2", { alpha: false, antialias: false, depth: false });
  if (!gl) {
    throw new Error("This page needs WebGL 2. Turn on graphics acceleration in the browser's settings.");
  }
  // All state is on the server or in the answer queue, so a reload fully recovers from a lost context.
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
  canvas.addEventListener("webglcontextrestored", () => location.reload());
  return gl;
}
