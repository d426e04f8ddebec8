// A snowy shore with red cabins, on a fjord with ice floes and icebergs that ends at a glacier.

const float VISIBILITY = 26000., EXPOSURE = .84, CLOUD_COVER = -.24, FRESNEL_EXPONENT = 3.4, WATER_ROUGHNESS = 0.;
const vec2 WEATHER_OFFSET_KM = vec2(210, 77);
const vec3 BOUNCE_COLOR = vec3(.55, .64, .78), WATER_COLOR = vec3(.003, .016, .03),
    WATER_EXTINCTION = vec3(1.1, .4, .3);
const vec3 SNOW_COLOR = vec3(.385, .42, .485);

// Returns the approximate signed distance to the shoreline, positive on land.
float computeShoreDistance(vec2 position) {
    float range = length(position);
    vec2 warped = position + .1 * min(range, 900.) * sampleFbm2(position / 210., 3);
    float fjordDistance = -smoothMax(evalDisk(warped, 8., 620., 610.), evalDisk(warped, 75., 2300., 1900.), 120.) + 45.;
    float headlandDistance = 10. - length(vec2(position.x, 3.)) - .85 * position.y
        + 95. * evalHill(position, -66., 56., 27.) - 200. * smoothRamp(80., 260., range);
    return smoothMax(fjordDistance - 75. * evalGaussian(range / 130.), headlandDistance, 2.)
        + 1.5 * sampleFbm(position / 9., 3) * smoothRamp(0., 9., range);
}

// Returns the signed distance to the edge of the glacier's valley, positive inside.
float computeValleyDistance(vec2 position) {
    return 380. - abs(position.x + 40. - 260. * sin((position.y - 1200.) / 900.));
}

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    float peakHeight = 1900. * evalHill(position, 6., 5200., 1100.) + 1050. * evalHill(position, -27., 2700., 750.)
        + 950. * evalHill(position, 29., 3300., 750.) + 750. * evalHill(position, -72., 2600., 900.)
        + 1000. * evalHill(position, -125., 4600., 1200.) + 1200. * evalHill(position, 172., 5600., 1500.)
        + 700. * evalHill(position, 130., 3800., 900.);
    float mountainHeight = smoothRamp(4500., 9000., length(position)) * (1250. + 700. * sampleNoise(position / 3100.));
    return smoothRamp(15., 700., computeShoreDistance(position))
        * (30. * smoothRamp(200., 900., length(position)) + smoothMax(peakHeight, mountainHeight, 40.))
        * (
            1.
            - .85 * smoothRamp(-300., 200., computeValleyDistance(position)) * smoothRamp(4400., 3200., position.y)
                * step(0., position.y)
        );
}

float computeGlacierHeight(vec2 position) {
    vec4 iceCell = sampleVoronoi2d(position / vec2(34, 24));
    float frontDistance = position.y - 1020. + 16. * iceCell.x + 50. * sampleNoise(position / 170.);
    return (
        smoothRamp(0., 14., frontDistance) * (56. + 7. * iceCell.y - 11. * smoothRamp(.25, 0., iceCell.w))
        + .17 * max(frontDistance, 0.) + 14. * sampleNoise(position / 260.) * smoothRamp(0., 300., frontDistance)
    )
        * smoothRamp(-330., 0., computeValleyDistance(position)) * smoothRamp(5200., 4500., position.y)
        - 9.;
}

float computeFloeMask(vec2 position) {
    float range = length(position),
        floeDensity = sampleFbm(position / 150. + 4., 2) + .5 * smoothRamp(70., 10., -computeShoreDistance(position));
    vec2 warped = position + .55 * sampleFbm2(position / 3., 4);
    vec4 largeCell = sampleVoronoi2d(warped / 17.), smallCell = sampleVoronoi2d(warped / 3.1);
    float largeFloeMask = step(largeCell.x, floeDensity - .35) * smoothRamp(.1, .125, largeCell.w)
        * smoothRamp(20., 26., range);
    return max(largeFloeMask, step(smallCell.x, floeDensity - .8) * smoothRamp(.14, .24, smallCell.w));
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float shoreDistance = computeShoreDistance(position), height = sampleErosion(position).x, range = length(position);
    height += smoothRamp(120., 600., height) * 40. * sampleRidgedFbm(position / 240., 6);
    vec2 windAligned = rotate2d(position, .6);
    float driftHeight = .55 * sampleFbm(position / 11., 2)
        + .13 * sampleRidgedFbm(windAligned / vec2(1.6, 4.) + .3 * sampleFbm2(position / 3., 1), 5);
    driftHeight -= .06
        * computeFootprintDepth(vec2(position.x - .9 + .3 * position.y + 1.2 * sin(position.y / 5.), position.y))
        * step(position.y, 3.) * smoothRamp(45., 35., range);
    float bankHeight = shoreDistance > 0.
        ? .35 * smoothRamp(0., .5, shoreDistance) + 1.9 * smoothRamp(0., 10., shoreDistance)
            + 14. * smoothRamp(15., 260., shoreDistance)
            + (driftHeight + 4. * sampleNoise(position / 90.) * smoothRamp(20., 120., shoreDistance))
                * smoothRamp(0., 7., shoreDistance)
        : max(.5 * shoreDistance, -9.);
    float floeHeight = -9. + 9.2 * pow(computeFloeMask(position), .1) * step(range, 2500.)
        + .04 * sampleFbm(position * 1.5, 2);
    return max(max(height + bankHeight, floeHeight), computeGlacierHeight(position));
}

// Returns the densities of spruces, dead grass, rocks, and icebergs in open water.
vec4 computeDensities(vec3 position, vec3 normal) {
    float shoreDistance = computeShoreDistance(position.xz),
        lowlandMask = smoothRamp(170., 60., position.y) * smoothRamp(.7, .85, normal.y)
            * step(computeGlacierHeight(position.xz), 0.);
    return vec4(
        lowlandMask * smoothRamp(14., 40., shoreDistance) * smoothRamp(-.4, .4, sampleFbm(position.xz / 80. + 2., 3))
            * smoothRamp(0., 8., -evalDisk(position.xz, -78., 50., 26.))
            * smoothRamp(0., 5., -evalDisk(position.xz, 163., 34., 12.)) * smoothRamp(300., -100., position.z),
        smoothRamp(1., 3., shoreDistance) * smoothRamp(.15, .6, sampleFbm(position.xz / 4., 3)),
        smoothRamp(-1., 0., shoreDistance)
            * (smoothRamp(3.5, .5, shoreDistance) + .3 * smoothRamp(.3, .7, sampleNoise(position.xz / 7.))),
        smoothRamp(-30., -70., shoreDistance) * step(position.y, 1.)
    );
}

Surface computeIceSurface(vec3 position, vec3 normal, float scale) {
    Surface surface = computeFracturedRock(position, 1.9 * normal, vec3(1), scale, 2.2);
    float blueIceMask = smoothRamp(.75, .0, surface.normal.y)
        * smoothRamp(
            -1., .9, sampleValueFbm(position / scale * vec3(1, .4, 1), 3, .7).x + 1.5 * (1. - surface.albedo.g)
        );
    return Surface(mix(SNOW_COLOR, vec3(.19, .42, .55), blueIceMask), surface.normal);
}

Surface computeSnowSurface(vec3 position, vec3 normal) {
    vec2 windAligned = rotate2d(position.xz, .6);
    vec2 slope = .1 * sampleFbm2(windAligned * vec2(3.5, .9), 4) * smoothRamp(-.5, .6, sampleNoise(position.xz / 3.))
        + .05 * sampleFbm2(position.xz * 35., 1);
    return Surface(
        SNOW_COLOR * (1. + .03 * sampleFbm(position.xz / 5., 4, .8)), normalize(normal + vec3(slope, 0).xzy)
    );
}

// Returns the surface of rock meshes. A `tint.g` below 0.01 marks snow on a tree, and one below 0.1 marks an iceberg.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    if (tint.g < .01) return Surface(SNOW_COLOR, normal);
    if (tint.g < .1) return computeIceSurface(position, normal, 1. + .03 * floor(length(position.xz) / 150.) * 150.);
    Surface surface = computeFracturedRock(position, 1.3 * normal, vec3(.19, .18, .175) * tint, .8, .7);
    return blendSurfaces(
        surface, computeSnowSurface(position, normal),
        smoothRamp(.6, .68, normal.y + .2 * sampleValueFbm(position * 3., 3, .6).x) * smoothRamp(.1, .3, position.y)
    );
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float patchNoise = sampleFbm(position.xz / 120., 6, .72);
    if (position.y < .09) return Surface(mix(WATER_COLOR, vec3(.22, .42, .5), smoothRamp(-.8, .1, position.y)), normal);
    if (position.y < computeGlacierHeight(position.xz) + 12. && position.z > 900.)
        return computeIceSurface(position, normal, 22.);
    Surface rock = computeFracturedRock(
        position, normal,
        vec3(.095, .092, .095) * exp(.2 * sampleNoise(vec2((position.y + .2 * position.x) / 30., patchNoise * .3))),
        130., 1.5
    );
    float rockMask = smoothRamp(
        .43, .39, mix(normal.y, rock.normal.y, .5) - 1.1 * convexity + .1 * patchNoise + position.y / 14000.
    )
        * smoothRamp(15., 60., position.y);
    return blendSurfaces(computeSnowSurface(position, normal), rock, rockMask);
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float depth) {
    float windMask = smoothRamp(-.1, .6, sampleFbm(position / vec2(260, 70), 3))
        * smoothRamp(40., 140., length(position));
    return vec3(
        .01 * sampleFbm2(position * vec2(.9, 1.6), 3)
            + windMask * (.02 * sampleFbm2(position * 3., 1) + .05 * normalize(position)),
        0
    );
}
