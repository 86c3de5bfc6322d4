// How the stand-in's processes find each other: the one that made the id passes each one's bytes to all.
#pragma once
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "node.h"

namespace hub {

// Each thread may be in a communicator of its own.
static thread_local int listener = -1;
static thread_local std::vector<int> links;
// By rank, for sends and receives between two.
static thread_local std::map<size_t, sockaddr_in> doors;
static thread_local std::map<size_t, int> direct;
static thread_local int door = -1;

static sockaddr_in open(int& listener) {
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

static bool share_doors(size_t rank) {
  std::pair<size_t, sockaddr_in> own = {rank, open(door)}, other;
  std::string all((char*)&own, sizeof own);
  if (!gather(all)) return false;
  for (size_t at = 0; at < all.size(); at += sizeof other) memcpy((char*)&other, &all[at], sizeof other), doors.insert(other);
  return true;
}

// Replaces the bytes by the peer's. The higher rank dials, and sends first.
static bool swap(size_t rank, size_t peer, std::string& bytes) {
  int on = 1;
  while (!direct.count(peer)) {
    size_t other = peer;
    int link = rank > peer ? socket(AF_INET, SOCK_STREAM, 0) : accept(door, nullptr, nullptr);
    setsockopt(link, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (rank > peer && (connect(link, (sockaddr*)&doors[peer], sizeof(sockaddr_in)) || send(link, &rank, sizeof rank, 0) < 0)) return false;
    if (rank < peer && recv(link, &other, sizeof other, MSG_WAITALL) != sizeof other) return false;
    direct[other] = link;
  }
  std::string own = std::move(bytes);
  bytes.clear();
  int link = direct[peer];
  return rank > peer ? put(link, own) && append_from(link, bytes) : append_from(link, bytes) && put(link, own);
}

}  // namespace hub
