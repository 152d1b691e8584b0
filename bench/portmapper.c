/* LMBench's socket library refers to the RPC port mapper, which a guest does not run. These stand in for
 * libtirpc's client, and fail as it does when no port mapper answers. */
#include <rpc/rpc.h>
#include <rpc/pmap_clnt.h>

bool_t pmap_set(u_long program, u_long version, int protocol, int port)
{
	return FALSE;
}

bool_t pmap_unset(u_long program, u_long version)
{
	return FALSE;
}

u_short pmap_getport(struct sockaddr_in *address, u_long program, u_long version, u_int protocol)
{
	return 0;
}
