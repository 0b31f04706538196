#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_debug_printf : require

// Literals of every width, and operands that bring operands of their own.
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int64_t BIG = -5000000000l;
layout(constant_id = 2) const int SIDE = 3;
const int AREA = SIDE * SIDE + 1;
const ivec2 CORNER = ivec2(SIDE, AREA).yx;

layout(binding = 0) buffer Data {
  int64_t wide;
  uint64_t mask;
  double real;
  float single;
  float16_t small;
  int16_t brief;
  int8_t tiny;
} data;
shared uint counts[AREA];

void main() {
  switch (int(data.wide)) {
    case -1: data.wide = BIG + CORNER.x;
    case 2147483647: data.mask = 0xfedcba9876543210ul; break;
    default: data.real = 0.1lf * data.real + 4.9e-324lf;
  }
  [[dependency_length(4)]] for (int i = 0; i < AREA; i++) {
    data.single = fma(data.single, -0.0, 3.14159274) + 1e-42;
    atomicAdd(counts[i], subgroupClusteredAdd(uint(i), 2), gl_ScopeWorkgroup, 0, 0);
  }
  data.small = data.small * 0.333hf + 65504.0hf;
  data.brief = data.brief * int16_t(-300);
  data.tiny = data.tiny + int8_t(-128);
  debugPrintfEXT("a \"quoted\" %d\n\\", AREA);
}
