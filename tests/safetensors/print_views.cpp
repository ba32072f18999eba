// Decodes each view of a checkpoint, and prints a line for it: the tensor's name, "all" or an
// index, and then "refused" or the rows, the columns, and where in which file its elements lie. The
// values go to views.bin, and those that `read` gives to reads.bin.
#include <fewbits/safetensors.hpp>

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

namespace {

namespace st = fewbits::safetensors;

/// The offset and the file that an address is mapped to, where the system says.
std::string place_of(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::uintptr_t start = 0, end = 0, offset = 0;
    char dash = 0;
    std::string rights, device, inode, path;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> rights >> offset >> device >>
        inode >> path;
    if (address >= start && address < end)
      return std::to_string(address - start + offset) + " " + path;
  }
  return "";
}

void write(std::ostream& to, const std::vector<float>& values) {
  to.write(reinterpret_cast<const char*>(values.data()),
           static_cast<std::streamsize>(values.size() * sizeof(float)));
}

} // namespace

int main(int, char** arguments) {
  const st::checkpoint model(arguments[1]);
  std::ofstream views("views.bin", std::ios::binary), reads("reads.bin", std::ios::binary);
  for (const st::tensor& next : model.tensors()) {
    // One more index than there is.
    const std::int64_t indices = next.shape.size() == 3 ? next.shape[0] + 1 : 1;
    for (std::int64_t index = -1; index < indices; ++index) {
      std::cout << next.name << ' ' << (index < 0 ? "all" : std::to_string(index)) << ' ';
      try {
        const std::size_t number = index < 0 ? 0 : std::size_t(index);
        const fewbits::matrix_view view =
            index < 0 ? model.view(next.name) : model.view(next.name, number);
        std::vector<float> values(view.rows() * view.columns());
        fewbits::decode(view, values.data(), fewbits::dtype::float32);
        write(views, values);
        model.read(next.name, number * values.size(), values.size(), values.data());
        write(reads, values);
        std::cout << view.rows() << ' ' << view.columns() << ' ' << place_of(view.elements.data)
                  << '\n';
      } catch (const st::error&) {
        std::cout << "refused\n";
      }
    }
  }
}
