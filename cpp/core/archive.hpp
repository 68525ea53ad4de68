// Binary serialization within one build. One `archive` method serves both saving and loading.
#pragma once

#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace bmakit {

class Archive {
 public:
  Archive() = default;
  explicit Archive(std::string bytes) : bytes_(std::move(bytes)), is_loading_(true) {}

  template <class... Members>
  void operator()(Members&... members) {
    (transfer_value(members), ...);
  }

  bool is_loading() const { return is_loading_; }
  const std::string& get_bytes() const { return bytes_; }

 private:
  template <class T>
  void transfer_value(T& value) {
    if constexpr (requires { value.archive(*this); }) {
      value.archive(*this);
    } else {
      copy_bytes(&value, 1);
    }
  }

  template <class T, class Allocator>
  void transfer_value(std::vector<T, Allocator>& values) {
    std::size_t count = values.size();
    transfer_value(count);
    values.resize(count);
    if constexpr (!std::is_trivially_copyable_v<T>) {
      for (T& value : values) transfer_value(value);
    } else if (count > 0) {
      copy_bytes(values.data(), count);
    }
  }

  template <class T>
  void copy_bytes(T* values, std::size_t count) {
    static_assert(std::is_trivially_copyable_v<T>);
    const std::size_t length = count * sizeof(T);
    if (!is_loading_) {
      bytes_.append(reinterpret_cast<const char*>(values), length);
      return;
    }
    if (const std::size_t remaining = bytes_.size() - position_; length > remaining) {
      throw std::invalid_argument(
          "serialized state is truncated: expected " + std::to_string(length) +
          " bytes at offset " + std::to_string(position_) + ", found " + std::to_string(remaining));
    }
    std::memcpy(values, bytes_.data() + position_, length);
    position_ += length;
  }

  std::string bytes_;
  std::size_t position_ = 0;
  bool is_loading_ = false;
};

}  // namespace bmakit
