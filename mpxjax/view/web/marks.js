// Marks on the floor: planted soles, the support and the zero-moment point.
import {
  BufferAttribute, BufferGeometry, DoubleSide, Group, Mesh, MeshBasicMaterial, Vector2,
} from "three";

const [CONTACT, INSIDE, OUTSIDE] = ["#12a56b", "#1d2733", "#d81e3c"];
const ARC_STEPS = 16;
const POINT_RADIUS_M = 0.024;
// A sole of its true size would be hidden under the foot.
const SOLE_MARGIN = 1.3;

// A convex outline that lies on the floor.
class Patch extends Mesh {
  constructor(corners, heightM, look) {
    const fan = Array.from({ length: corners - 2 }, (_, index) => [0, index + 1, index + 2]);
    const geometry = new BufferGeometry()
      .setIndex(fan.flat())
      .setAttribute("position", new BufferAttribute(new Float32Array(3 * corners), 3));
    const flat = { side: DoubleSide, transparent: true, depthWrite: false, forceSinglePass: true };
    super(geometry, new MeshBasicMaterial({ ...flat, ...look }));
    Object.assign(this, { heightM, frustumCulled: false, renderOrder: heightM });
  }

  outline(points) {
    const { position } = this.geometry.attributes;
    points.forEach(({ x, y }, index) => position.setXYZ(index, x, y, this.heightM));
    position.needsUpdate = true;
  }
}

// The segment between two points, widened by a radius.
function capsule(from, to, radius) {
  const heading = to.clone().sub(from).angle();
  return [to, from].flatMap((end, half) =>
    Array.from({ length: ARC_STEPS + 1 }, (_, step) => {
      const angle = heading + Math.PI * (half - 0.5 + step / ARC_STEPS);
      return new Vector2(Math.cos(angle), Math.sin(angle)).multiplyScalar(radius).add(end);
    }),
  );
}

const centreOf = (points) =>
  points.reduce((sum, point) => sum.add(point), new Vector2()).divideScalar(points.length);

export class Marks extends Group {
  constructor() {
    super();
    const round = 2 * (ARC_STEPS + 1);
    this.support = new Patch(round, 0.001, { color: CONTACT, opacity: 0.22 });
    this.soles = [0, 1].map(() => new Patch(4, 0.002, { color: CONTACT, opacity: 0.9 }));
    // The point is often under a foot, and must show through it.
    this.rim = new Patch(round, 0.003, { color: "white", depthTest: false });
    this.point = new Patch(round, 0.004, { depthTest: false });
    this.add(this.support, ...this.soles, this.rim, this.point);
  }

  place(motion, frame, { contacts, balance }) {
    const planted = [];
    this.soles.forEach((sole, foot) => {
      const corners = [0, 1, 3, 2].map((corner) =>
        new Vector2().fromArray(motion.soleCorners, 3 * (4 * (2 * frame + foot) + corner)),
      );
      const centre = centreOf(corners);
      const isPlanted = Boolean(motion.planted[2 * frame + foot]);
      if (isPlanted) planted.push(centre);
      sole.visible = contacts && isPlanted;
      sole.outline(corners.map((corner) => centre.clone().lerp(corner, SOLE_MARGIN)));
    });

    this.support.visible = balance && planted.length > 0;
    if (planted.length) {
      this.support.outline(capsule(planted[0], planted.at(-1), motion.supportRadius));
    }
    const point = new Vector2().fromArray(motion.zeroMomentPoint, 2 * frame);
    this.point.visible = this.rim.visible = balance;
    this.point.outline(capsule(point, point, POINT_RADIUS_M));
    this.rim.outline(capsule(point, point, 1.4 * POINT_RADIUS_M));
    this.point.material.color.set(motion.imbalanceCm[frame] > 0 ? OUTSIDE : INSIDE);
  }
}
