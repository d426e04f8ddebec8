// The density of clouds and smoke, and their shadows. All positions and lengths in this file are in kilometers.

uniform sampler3D worleyNoise;
const float EARTH_RADIUS_KM = 6371., CLOUD_THICKNESS_KM = 2.2, MAX_CLOUD_DISTANCE_KM = 72.;

// Returns the height above the cloud base.
float computeAltitude(vec3 position) {
    return position.y + dot(position.xz, position.xz) / (2. * EARTH_RADIUS_KM) - CLOUD_BASE_KM;
}

// Returns the distance along `direction` to the spherical shell at `height`.
float intersectShell(vec3 direction, float height) {
    return 2. * height
        / (
            direction.y
            + sqrt(direction.y * direction.y + 2. * height * dot(direction.xz, direction.xz) / EARTH_RADIUS_KM)
        );
}

#ifdef HAS_SMOKE
float computeSmokeField(vec3 position) {
    return computePlumeField(position)
        + .3 * textureLod(worleyNoise, NOISE_ROTATION * position / 2.3, 0.).x
            * smoothRamp(-.3, .7, computeAltitude(position));
}
#else
float computeSmokeField(vec3 position) { return -9.; }
#endif

// Returns the approximate signed distance to the cloud surface, positive inside.
float computeCloudField(vec3 position) {
    float altitude = computeAltitude(position),
        shapeNoise = textureLod(worleyNoise, NOISE_ROTATION * position / 5.3, 0.).x;
    float topField = sampleCloudCover(position.xz) - .36 * altitude - .06 * altitude * altitude
        + shapeNoise * mix(.3, .75, smoothRamp(0., .5, altitude));
    return max(min(topField, 1.1 * altitude + .12 * shapeNoise - .03), computeSmokeField(position));
}

// Returns the extinction coefficient per kilometer.
float computeCloudDensity(vec3 position) {
    float detailNoise = textureLod(worleyNoise, position / .31, 0.).x,
        heightFraction = smoothRamp(0., .45, computeAltitude(position));
    float field = computeCloudField(position) + .19 * textureLod(worleyNoise, position / 1.13, 0.).x
        + mix(-.13, .07, heightFraction) * detailNoise;
    return smoothRamp(0., mix(.13, .06, heightFraction), field) * mix(8., 26., heightFraction);
}

// Returns the sunlight that the cloud at `position` scatters toward the camera, as a fraction of the sun's color.
float computeSunTransmission(vec3 position, vec3 direction, vec3 lightDirection) {
    float opticalDepth = .05 * computeCloudDensity(position + .035 * lightDirection)
        + .09 * computeCloudDensity(position + .1 * lightDirection);
    for (float t = .22; t < 1.2; t *= 2.1)
        opticalDepth += 13. * t * clamp(computeCloudField(position + t * lightDirection) * 6., 0., 1.);
    // The slowly decaying terms approximate multiple scattering.
    float direct = exp(-.7 * opticalDepth) * (.2 + .4 * exp(4. * (dot(direction, lightDirection) - 1.)));
    return direct + .15 * exp(-.17 * opticalDepth) + .07 * exp(-.04 * opticalDepth);
}

// Returns how much of the sky is hidden from the cloud at `position`, from about 0 to 1.
float computeCloudOcclusion(vec3 position) {
    float overheadOcclusion = 0.;
    for (float t = .22; t < 1.2; t *= 2.1)
        overheadOcclusion += clamp(computeCloudField(position + vec3(0, .5 * t, 0)) * 3., 0., 1.);
    return overheadOcclusion / 3. + .5 * textureLod(worleyNoise, NOISE_ROTATION * position / 2.9, 0.).x;
}

vec3 computeSmokeAlbedo(vec3 position) { return vec3(.27, .235, .2) * (.8 + .45 * computeAltitude(position)); }
