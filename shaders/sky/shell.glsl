// The geometry of cloud layers over a spherical planet, which is small so that the layers reach the horizon.

const float PLANET_RADIUS = 3200.;

float computeAltitude(vec3 position) { return position.y + dot(position.xz, position.xz) / (2. * PLANET_RADIUS); }

// Returns the distance along `direction` to `altitude`.
float intersectShell(vec3 direction, float altitude) {
    return 2. * altitude
        / (direction.y + sqrt(direction.y * direction.y + 2. * altitude * dot(direction.xz, direction.xz) / PLANET_RADIUS));
}
