// Records speech for the server to transcribe. The microphone is open only during a recording.

import { blobToBase64 } from "./encoding.js";
import { clamp } from "./math.js";

const SAMPLE_RATE_HZ = 16_000; // the rate that speech models expect
const MAX_RECORDING_SECONDS = 30; // the protocol's limit

/**
 * Records from the microphone until `stopSignal` aborts or MAX_RECORDING_SECONDS have passed.
 * @param {AbortSignal} stopSignal
 * @param {() => void} onStart called once recording has started
 * @returns the sample rate in Hz, and mono 16-bit PCM as base64
 */
export async function recordAudio(stopSignal, onStart) {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch(() => {
    throw new Error("The microphone is not available. Allow this page to use it, or type instead.");
  });
  try {
    if (stopSignal.aborted) throw new Error("The microphone is ready now. Please say it again.");
    const recorder = new MediaRecorder(stream);
    /** @type {Promise<BlobEvent>} */
    const dataAvailable = new Promise((resolve) => (recorder.ondataavailable = resolve));
    AbortSignal.any([stopSignal, AbortSignal.timeout(1000 * MAX_RECORDING_SECONDS)]).onabort = () =>
      recorder.stop();
    recorder.start();
    onStart();
    return {
      rate: SAMPLE_RATE_HZ,
      audio: await blobToBase64(await decodeToPcm16((await dataAvailable).data)),
    };
  } finally {
    for (const track of stream.getTracks()) track.stop();
  }
}

/** @param {Blob} recording */
async function decodeToPcm16(recording) {
  const decoder = new OfflineAudioContext(1, 1, SAMPLE_RATE_HZ);
  const audioBuffer = await decoder.decodeAudioData(await recording.arrayBuffer()).catch(() => {
    throw new Error("Nothing was recorded. Speak for a little longer.");
  });
  const samples = audioBuffer.getChannelData(0).subarray(0, SAMPLE_RATE_HZ * MAX_RECORDING_SECONDS);
  return new Blob([Int16Array.from(samples, (sample) => 32767 * clamp(sample, -1, 1))]);
}
