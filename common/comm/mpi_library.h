#pragma once

#include <cstdint>
#include <string>

namespace mqgnn {

// A communicator, request, type or operation: an address in Open MPI, and an int in MPICH. Either
// travels in one register. A handle that MPI is to fill must start as zero or as another handle.
using MpiHandle = uintptr_t;

// The part of MPI that we use, from a library with the binary interface of Open MPI or of MPICH.
// The latter is also that of Intel's, MVAPICH and Cray's. A call throws if it fails.
class Mpi {
  void* library_;  // First, as the functions are looked up in it.

  template <class... Arguments>
  class Function {
   public:
    Function(const Mpi* mpi, const char* name)
        : mpi_(mpi),
          name_(name),
          call_(reinterpret_cast<int (*)(Arguments...)>(mpi->Symbol(name))) {}

    void operator()(Arguments... arguments) const { mpi_->Check(call_(arguments...), name_); }

   private:
    const Mpi* mpi_;
    const char* name_;
    int (*call_)(Arguments...);
  };

  using H = MpiHandle;
  using Send = Function<const void*, int, H, int, int, H, H*>;

 public:
  static constexpr int kThreadFunneled = 1;
  static constexpr int kThreadMultiple = 3;

  // Loads it on the first call: the one that the process has already, or that lies beside its
  // launcher, or that the system finds. Throws InputError if there is none.
  static const Mpi& Get();

  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;

  std::string Version() const;  // With its name. It does not initialise MPI.

  // Whether a request has completed. A null request has.
  bool IsComplete(MpiHandle& request) const;

  MpiHandle world;
  MpiHandle byte;
  MpiHandle single;  // A float.
  MpiHandle sum;
  MpiHandle errors_return;
  MpiHandle null_request;
  void* in_place;
  void* ignored_status;
  int any_source;

  Function<int*> initialized{this, "MPI_Initialized"};
  Function<int*, char***, int, int*> init_thread{this, "MPI_Init_thread"};
  Function<int*> query_thread{this, "MPI_Query_thread"};
  Function<> finalize{this, "MPI_Finalize"};
  Function<H, H*> comm_dup{this, "MPI_Comm_dup"};
  Function<H, H*, H*> comm_idup{this, "MPI_Comm_idup"};
  Function<H, H> comm_set_errhandler{this, "MPI_Comm_set_errhandler"};
  Function<H, int*> comm_rank{this, "MPI_Comm_rank"};
  Function<H, int*> comm_size{this, "MPI_Comm_size"};
  Function<const void*, void*, int, H, H, H, H*> iallreduce{this, "MPI_Iallreduce"};
  Function<void*, int, H, int, H, H*> ibcast{this, "MPI_Ibcast"};
  Function<const void*, int, H, void*, int, H, H, H*> iallgather{this, "MPI_Iallgather"};
  Send isend{this, "MPI_Isend"};
  Send issend{this, "MPI_Issend"};
  Function<void*, int, H, int, int, H, H*> irecv{this, "MPI_Irecv"};
  Function<void*, int, H, int, int, H, void*> recv{this, "MPI_Recv"};
  Function<void*, int, H, int, int, int, int, H, void*> sendrecv_replace{this,
                                                                         "MPI_Sendrecv_replace"};
  Function<int, int, H, int*, void*> iprobe{this, "MPI_Iprobe"};
  Function<H*> request_free{this, "MPI_Request_free"};

 private:
  explicit Mpi(void* library);

  void* Symbol(const char* name) const;
  void Check(int code, const char* call) const;

  Function<H*, int*, void*> test_{this, "MPI_Test"};
  Function<char*, int*> library_version_{this, "MPI_Get_library_version"};
};

}  // namespace mqgnn
