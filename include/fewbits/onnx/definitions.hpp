// Defines what onnx.hpp declares.
#pragma once

#include <fewbits/onnx/check/check.hpp>
#include <fewbits/onnx/convert.hpp>
#include <fewbits/onnx/edit/edit.hpp>
#include <fewbits/onnx/export.hpp>
#include <fewbits/onnx/inspect.hpp>
#include <fewbits/onnx/io/load.hpp>
#include <fewbits/onnx/io/save.hpp>
#include <fewbits/report/page.hpp>
#include <fewbits/report/sections.hpp>
