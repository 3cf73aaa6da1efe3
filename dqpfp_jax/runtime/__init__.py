"""What any command needs: users' paths, guarded and atomic writes, threads and the allocator."""
