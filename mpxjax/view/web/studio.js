// The floor and the lights, in a Z-up world in metres.
import {
  CanvasTexture, Color, DirectionalLight, Fog, HemisphereLight, Mesh, MeshLambertMaterial,
  PlaneGeometry, RepeatWrapping, SRGBColorSpace, Scene, Vector3,
} from "three";

const SKY = "#eef1f5";
const FLOOR_M = 80;
const UP = new Vector3(0, 0, 1);

// Four half-metre tiles.
function tiles() {
  const canvas = Object.assign(document.createElement("canvas"), { width: 256, height: 256 });
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#e4e8ed";
  pen.fillRect(0, 0, 256, 256);
  pen.fillStyle = "#d7dce3";
  for (const corner of [0, 128]) pen.fillRect(corner, corner, 128, 128);
  const texture = new CanvasTexture(canvas);
  texture.repeat.setScalar(FLOOR_M);
  const repeated = { wrapS: RepeatWrapping, wrapT: RepeatWrapping };
  return Object.assign(texture, repeated, { colorSpace: SRGBColorSpace, anisotropy: 4 });
}

export class Studio extends Scene {
  constructor() {
    super();
    this.background = new Color(SKY);
    this.fog = new Fog(SKY);
    const material = new MeshLambertMaterial({ map: tiles() });
    this.floor = new Mesh(new PlaneGeometry(FLOOR_M, FLOOR_M, 8, 8), material);
    this.floor.receiveShadow = true;
    const sky = new HemisphereLight("white", "#6b7280", 1.7);
    sky.position.copy(UP);
    this.sun = new DirectionalLight("#fffaf2", 1.9);
    this.sun.castShadow = true;
    this.sun.shadow.radius = 3;
    Object.assign(this.sun.shadow.camera, { left: -1.8, right: 1.8, top: 1.8, bottom: -1.8, far: 14 });
    this.sun.shadow.camera.up.copy(UP);
    this.add(this.floor, sky, this.sun, this.sun.target);
  }

  // The light stays over the viewer's shoulder, so that no side of a body is seen in the dark.
  arrange(subject, towardsCamera) {
    this.floor.position.set(Math.round(subject.x), Math.round(subject.y), 0);
    this.sun.target.position.copy(subject);
    const aside = towardsCamera.clone().setZ(0).setLength(3.6).applyAxisAngle(UP, -0.8);
    this.sun.position.copy(subject).add(aside.setZ(5));
    this.fog.near = towardsCamera.length() + 0.8;
    this.fog.far = towardsCamera.length() + 6;
  }
}
