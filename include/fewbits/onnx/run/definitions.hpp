// Defines what run.hpp declares.
#pragma once

#include <fewbits/onnx/run/compare.hpp>
#include <fewbits/onnx/run/outputs.hpp>
#include <fewbits/onnx/run/random.hpp>
#include <fewbits/onnx/run/samples.hpp>
#include <fewbits/onnx/run/sections.hpp>
#include <fewbits/onnx/run/session.hpp>
#include <fewbits/onnx/tune/tune.hpp>
