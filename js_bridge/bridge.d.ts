// The types that the bridge's scripts share.

interface BridgeHeap {
  bytes(address: number, length: number): Uint8Array<ArrayBuffer>;
  words(address: number, count: number): Uint32Array<ArrayBuffer>;
  read(address: number, target: ArrayBufferView): void;
  write(address: number, source: ArrayBufferView): void;
}

type BridgeCanvas = HTMLCanvasElement | OffscreenCanvas;
type BridgeOutcome = "done" | "failed" | "lost" | "garbled" | "silent";
type BridgeImageOutcome = "done" | "blank" | "stuck";

interface BridgeScreen {
  giveUpWebGl(): boolean;
  read(source: GPUBuffer, out: Uint8Array, size: number): BridgeImageOutcome;
  draw(
    source: GPUBuffer,
    width: number,
    height: number,
    pitch: number,
    canvas: BridgeCanvas,
  ): string;
}

interface BridgeStaging {
  takeReadable(size: number): GPUBuffer | undefined;
  keepReadable(buffer: GPUBuffer): void;
}

interface BridgeReader {
  prompt(staging: GPUBuffer): Promise<void>;
  checkDevice(): Promise<void>;
}

interface BridgePlayer {
  readonly reader: BridgeReader;
  readonly staging: BridgeStaging;
  readonly device: GPUDevice;
  readonly heap: BridgeHeap;
  readonly screen: BridgeScreen;
  lost: boolean;
  buffer(handle: number): GPUBuffer;
  watch(work: () => void): void;
  caughtUp(): Promise<unknown>;
}

interface PywebTensorBridge {
  Heap: new (module: { HEAPU8: Uint8Array<ArrayBuffer> }) => BridgeHeap;
  Screen: new (device: GPUDevice) => BridgeScreen;
  Reader: new (player: BridgePlayer) => BridgeReader;
  Player: new (device: GPUDevice, heap: BridgeHeap) => BridgePlayer;
  Stopwatch: new (device: GPUDevice) => object;
  openDevice(heap: BridgeHeap, portable: boolean, limitNames: (keyof GPUSupportedLimits)[]): object;
  repeat(words: Uint32Array, at: number, play: (start: number, end: number) => void): number;
  openWasm(heap: BridgeHeap): object | string;
  openWebGl(heap: BridgeHeap): object | string;
  prepareCanvas(
    canvas: BridgeCanvas,
    width: number,
    height: number,
  ): CanvasRenderingContext2D | string;
  describeDevice(device: GPUDevice, limitNames: (keyof GPUSupportedLimits)[]): string;
  imageData(source: unknown): ImageData | string;
  putPixels(
    heap: BridgeHeap,
    address: number,
    width: number,
    height: number,
    pitch: number,
    canvas: BridgeCanvas,
  ): string;
}

declare var pywebTensorBridge: PywebTensorBridge;
