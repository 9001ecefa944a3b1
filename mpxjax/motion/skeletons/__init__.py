"""Motion on any humanoid skeleton: finding its limbs, and transferring it onto SMPL-X."""
