// An HTTP server on the loopback interface. Responses are raw bytes, so that they can be malformed.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace learnsim {

inline std::string make_http_response(const std::string& body,
                                      const std::string& status = "200 OK") {
  return "HTTP/1.1 " + status +
         "\r\nConnection: close\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" +
         body;
}

// The constructor binds a port. The server refuses connections until listen() is called, and
// responds to requests only after serve() is called.
class LoopbackServer {
 public:
  using Handler = std::function<std::string(const std::string& path)>;

  LoopbackServer() : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_, generic, size) != 0 || getsockname(socket_, generic, &size) != 0) {
      throw std::runtime_error("cannot bind a loopback port");
    }
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  }

  ~LoopbackServer() {
    shutdown(socket_, SHUT_RDWR);  // wakes accept()
    if (thread_.joinable()) thread_.join();
    close(socket_);
  }

  const std::string& get_url() const { return url_; }

  void listen() const {
    if (::listen(socket_, 8) != 0) throw std::runtime_error("cannot listen on " + url_);
  }

  void serve(Handler handler) {
    listen();
    thread_ = std::thread([this, handler = std::move(handler)] {
      for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) {
        handle_request(client, handler);
      }
    });
  }

  std::vector<std::string> get_requests() {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

 private:
  void handle_request(int client, const Handler& handler) {
    std::string request;
    while (!request.ends_with("\r\n\r\n")) {
      std::array<char, 1024> buffer{};
      const ssize_t received_count = recv(client, buffer.data(), buffer.size(), 0);
      if (received_count <= 0) return;
      request.append(buffer.data(), received_count);
    }
    const size_t start = request.find('/');
    const std::string path = request.substr(start, request.find(' ', start) - start);
    {
      const std::lock_guard lock(mutex_);
      requests_.push_back(path);
    }
    const std::string response = handler(path);
    send(client, response.data(), response.size(), MSG_NOSIGNAL);
  }

  int socket_;
  std::string url_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace learnsim
