#version 460
#extension GL_ARB_gpu_shader_int64 : require
#extension GL_AMD_gcn_shader : require
#extension GL_AMD_shader_trinary_minmax : require

// Images, and three sets of extended instructions. The source is kept as debug information: naïve "text" \ and 漢字.
layout(binding = 0) uniform sampler2DArray faces;
layout(location = 0) in vec3 direction;
layout(location = 0) out vec4 colour;

vec4 lookUp(vec3 d) {
  vec3 at = vec3(cubeFaceCoordAMD(d), cubeFaceIndexAMD(d));
  return textureGradOffset(faces, at, dFdx(at.xy), dFdy(at.xy), ivec2(1, -1));
}

void main() {
  if (max3(direction.x, direction.y, direction.z) == 0.0) discard;
  colour = pow(lookUp(normalize(direction)), vec4(2.2));
  colour.a = float(uint(timeAMD()) & 1u);
}
