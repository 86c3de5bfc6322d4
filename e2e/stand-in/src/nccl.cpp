// libnccl, for ranks that share one thread on each node.
#include "numbers.h"
// nccl.h has ncclBfloat16 only after cuda_bf16.h.
#include <nccl.h>

#include <sys/statvfs.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "device.h"
#include "nccl_hub.h"

struct ncclComm {
  CUcontext context;
  size_t rank, ranks;
};

enum Kind { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, BROADCAST, SEND, RECEIVE };

struct Call {
  Kind kind;
  const char* send;
  char* receive;
  size_t count;
  cudaDataType type;
  // The root of a broadcast, or the other end of a send or a receive.
  size_t other;
  ncclComm comm;
  CUstream stream;

  size_t bytes() const { return count * numbers::bytes(type); }
  size_t sent() const { return send ? bytes() * (kind == REDUCE_SCATTER ? comm.ranks : 1) : 0; }
};

static thread_local bool in_group = false;
static thread_local std::vector<Call> calls;
// The ranks that start when the group ends, and the id that they were given.
static thread_local std::vector<ncclComm_t> starting;
static thread_local sockaddr_in root;

ncclResult_t ncclGetVersion(int* version) { return *version = 0, ncclSuccess; }
const char* ncclGetErrorString(ncclResult_t) { return "unhandled system error"; }

// Between cards with no NVLink, an all-to-all opens two connections for each ordered pair, and rings and trees five for each rank.
static bool has_shared_memory(size_t ranks) {
  constexpr size_t CONNECTION_BYTES = 9637888;
  struct statvfs shm;
  if (node::has(0, "nvlinks")) return true;
  size_t room = node::text("shm_mib") == "real" ? (statvfs("/dev/shm", &shm) ? 0 : shm.f_bavail * shm.f_frsize) : (size_t)node::number("shm_mib", 1 << 20) << 20;
  return (2 * ranks * (ranks - 1) + 5 * ranks) * CONNECTION_BYTES <= room;
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int count, const int* ordinals) {
  RULE(std::set(ordinals, ordinals + count).size() == (size_t)count, "each device has one rank");
  // The real one prints to standard output, in the way of whatever else goes there.
  printf("NCCL WARN the stand-in %s", has_shared_memory(count) ? "starts" : "has no room in /dev/shm"), fflush(stdout);
  for (int rank = 0; rank < count; rank++) comms[rank] = new ncclComm{device::by_ordinal(ordinals[rank]), (size_t)rank, (size_t)count};
  return has_shared_memory(count) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  sockaddr_in address = hub::open(hub::listener);
  return memset(id, 0, sizeof *id), memcpy(id->internal + sizeof *id - sizeof address, &address, sizeof address), ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  RULE(in_group && calls.empty() && rank < ranks, "ranks of one thread start within a group that holds nothing else");
  for (ncclComm_t other : starting) RULE(other->context != device::current() && other->rank != (size_t)rank, "each device has one rank");
  memcpy(&root, id.internal + sizeof id - sizeof root, sizeof root);
  return starting.push_back(*comm = new ncclComm{device::current(), (size_t)rank, (size_t)ranks}), ncclSuccess;
}

// As the real one, it takes sockets without a word unless NCCL_NET forbids that.
static ncclResult_t start_across_nodes() {
  std::string network = node::text("network", "IB"), wanted = getenv("NCCL_NET") ?: network, path = getenv("NCCL_DEBUG_FILE") ?: "/dev/null";
  if (path.find("%p") != path.npos) path.replace(path.find("%p"), 2, std::to_string(getpid()));
  FILE* log = fopen(path.c_str(), "w");
  RULE(log, "the log can be written");
  bool is_there = wanted == network || wanted == "Socket";
  fprintf(log, is_there ? "m:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/%s/0\n" : "m:1:1 [0] NCCL WARN Error: network %s not found.\n", wanted.c_str());
  fclose(log);
  size_t processes = starting[0]->ranks / starting.size(), first = starting[0]->rank;
  starting.clear();
  return !is_there ? ncclInvalidUsage : hub::join(root, processes) && hub::share_doors(first) ? ncclSuccess : ncclSystemError;
}

static ncclResult_t add(Kind kind, const void* send, void* receive, size_t count, ncclDataType_t dtype, size_t other, ncclComm_t comm, CUstream stream) {
  RULE(in_group, "ranks of one thread call within a group, or they wait for each other for ever");
  RULE(comm->context->streams.count(stream) && other < comm->ranks, "the stream is of the rank's device, and the peer exists");
  RULE(dtype == ncclFloat || dtype == ncclHalf || dtype == ncclBfloat16, "the type is known");
  cudaDataType type = dtype == ncclFloat ? CUDA_R_32F : dtype == ncclHalf ? CUDA_R_16F : CUDA_R_16BF;
  Call call = {kind, (const char*)send, (char*)receive, count, type, other, *comm, stream};
  size_t sent = call.sent(), received = call.bytes() * (kind == ALL_GATHER ? comm->ranks : 1);
  RULE((!send || device::owns(comm->context, send, sent)) && (!receive || device::owns(comm->context, receive, received)), "the buffers are in bounds");
  ptrdiff_t in_place = call.bytes() * comm->rank * ((kind == ALL_GATHER) - (kind == REDUCE_SCATTER));
  bool apart = !send || !receive || call.send + sent <= call.receive || call.receive + received <= call.send;
  RULE(apart || call.send - call.receive == in_place, "buffers overlap only as in-place operations define");
  return calls.push_back(call), ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type, ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  return reduction == ncclSum ? add(ALL_REDUCE, send, receive, count, type, 0, comm, stream) : ncclInvalidArgument;
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type, ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  return reduction == ncclSum ? add(REDUCE_SCATTER, send, receive, count, type, 0, comm, stream) : ncclInvalidArgument;
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream) {
  return add(ALL_GATHER, send, receive, count, type, 0, comm, stream);
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
  return add(BROADCAST, send, receive, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void* send, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return add(SEND, send, nullptr, count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void* receive, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return add(RECEIVE, nullptr, receive, count, type, peer, comm, stream);
}

static const Call& partner(const std::vector<Call>& group, const Call& call, size_t rank) {
  bool is_pair = call.kind >= SEND;
  auto found = std::find_if(group.begin(), group.end(), [&](const Call& other) {
    bool fits = is_pair ? other.kind == SEND + RECEIVE - call.kind && other.other == call.comm.rank : other.kind == call.kind && other.other == call.other;
    return fits && other.comm.rank == rank && other.count == call.count && other.type == call.type;
  });
  RULE(found != group.end(), "every rank makes the matching call");
  return *found;
}

static std::string received(const std::vector<Call>& group, const Call& call) {
  auto from = [&](size_t rank) { return partner(group, call, rank).send; };
  if (call.kind == SEND) return from(call.other), "";
  if (call.kind == RECEIVE || call.kind == BROADCAST) return {from(call.other), call.bytes()};
  std::string bytes;
  if (call.kind == ALL_GATHER) {
    for (size_t rank = 0; rank < call.comm.ranks; rank++) bytes.append(from(rank), call.bytes());
    return bytes;
  }
  std::vector<float> sums(call.count);
  for (size_t rank = 0; rank < call.comm.ranks; rank++) {
    auto values = numbers::load(call.type, from(rank) + (call.kind == REDUCE_SCATTER) * call.comm.rank * call.bytes(), call.count);
    for (size_t at = 0; at < call.count; at++) sums[at] += values[at];
  }
  bytes.resize(call.bytes());
  return numbers::store(call.type, bytes.data(), sums), bytes;
}

ncclResult_t ncclGroupStart() { return in_group = true, ncclSuccess; }

// Each rank gets its result when its own stream comes to it, so a rank that is not waited for is noticed.
ncclResult_t ncclGroupEnd() {
  RULE(in_group, "a group was started");
  if (!starting.empty()) return in_group = false, start_across_nodes();
  for (const Call& call : calls) device::finish(call.stream);
  std::vector<Call> all = calls;
  std::string shared;
  if (!hub::links.empty()) {
    for (const Call& call : calls) shared.append((const char*)&call, sizeof call).append(call.send ?: "", call.sent());
    const Call& first = calls[0];
    bool is_swap = calls.size() == 2 && first.kind == SEND && calls[1].kind == RECEIVE && first.other == calls[1].other;
    if (is_swap) usleep(first.bytes() / node::number(first.comm.context->gpu, "rail_megabytes", 1e6));
    // ncclRemoteError, which this header is too old for.
    if (!(is_swap ? hub::swap(first.comm.rank, first.other, shared) : hub::gather(shared))) return (ncclResult_t)6;
    all.clear();
    for (size_t at = 0; at < shared.size(); at += sizeof(Call) + all.back().sent()) {
      memcpy(&all.emplace_back(), &shared[at], sizeof(Call));
      if (all.back().send) all.back().send = &shared[at + sizeof(Call)];
    }
    if (is_swap) all.insert(all.end(), calls.begin(), calls.end());
  }
  for (const Call& call : calls) {
    auto bytes = std::make_shared<std::string>(received(all, call));
    if (call.receive) device::queue(call.stream, "collective", call.receive, [=] { memcpy(call.receive, bytes->data(), bytes->size()); });
  }
  return in_group = false, calls.clear(), ncclSuccess;
}
