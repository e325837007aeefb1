// Draws and reads the blocks of a frame's mark. See mark.rs for what they mean.

/** The left, the top and the side of the mark in a frame. @param {number} width @param {number} height */
const markPlace = (width, height) => [width / 2 - height * 0.3, height * 0.2, height * 0.6];

/** @param {CanvasRenderingContext2D} pen @param {number} bits */
function drawMark(pen, bits) {
  const [left, top, side] = markPlace(pen.canvas.width, pen.canvas.height);
  for (let place = 0; place < 25; place++) {
    pen.fillStyle = (bits >> place) & 1 ? "white" : "black";
    pen.fillRect(left + ((place % 5) * side) / 5, top + (Math.floor(place / 5) * side) / 5, side / 5 + 1, side / 5 + 1);
  }
}

/** @type {OffscreenCanvasRenderingContext2D | null} */
let markReader = null;

/** @param {CanvasImageSource} picture @param {number} width @param {number} height */
function readMark(picture, width, height) {
  const pen = (markReader ??= /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(15, 15).getContext("2d", { willReadFrequently: true })));
  const [left, top, side] = markPlace(width, height);
  pen.clearRect(0, 0, 15, 15);
  pen.drawImage(picture, left, top, side, side, 0, 0, 15, 15);
  const { data } = pen.getImageData(0, 0, 15, 15);
  const isWhite = (/** @type {number} */ place) => data[((Math.floor(place / 5) * 3 + 1) * 15 + (place % 5) * 3 + 1) * 4 + 1] > 127;
  return Array.from({ length: 25 }, (_, place) => Number(isWhite(place)) << place).reduce((sum, bit) => sum | bit);
}
