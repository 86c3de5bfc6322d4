// How the stand-in's processes find each other: the one that made the id passes each one's bytes to all.
#pragma once
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>
#include <string>
#include <vector>

#include "node.h"

namespace hub {

static int listener = -1;
static std::vector<int> links;

static sockaddr_in open() {
  sockaddr_in address = {AF_INET, 0, {inet_addr(getenv("ASSAY_ADDRESS") ?: "")}, {}};
  socklen_t size = sizeof address;
  listener = socket(AF_INET, SOCK_STREAM, 0);
  RULE(!bind(listener, (sockaddr*)&address, size) && !listen(listener, 64) && !getsockname(listener, (sockaddr*)&address, &size), "the pod has its address");
  return address;
}

static bool join(sockaddr_in address, size_t processes) {
  while (listener >= 0 && links.size() + 1 < processes) links.push_back(accept(listener, nullptr, nullptr));
  if (listener < 0) links.push_back(socket(AF_INET, SOCK_STREAM, 0));
  int on = 1;
  for (int link : links) setsockopt(link, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return listener >= 0 || !connect(links[0], (sockaddr*)&address, sizeof address);
}

static bool put(int link, const std::string& bytes) {
  size_t size = bytes.size();
  std::string framed = std::string((char*)&size, sizeof size) + bytes;
  return send(link, framed.data(), framed.size(), MSG_NOSIGNAL) == (ssize_t)framed.size();
}

static bool append_from(int link, std::string& bytes) {
  size_t size, before = bytes.size();
  if (recv(link, &size, sizeof size, MSG_WAITALL) != sizeof size) return false;
  bytes.resize(before + size);
  return recv(link, bytes.data() + before, size, MSG_WAITALL) == (ssize_t)size;
}

// Replaces the bytes by those of every process, one after another. False if one has gone.
static bool gather(std::string& bytes) {
  if (listener < 0) return put(links[0], bytes) && (bytes.clear(), append_from(links[0], bytes));
  for (int link : links)
    if (!append_from(link, bytes)) return false;
  for (int link : links)
    if (!put(link, bytes)) return false;
  return true;
}

}  // namespace hub
