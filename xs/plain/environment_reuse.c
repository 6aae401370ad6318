/* Every request gets a new environment. */

#define environment_for(server, request, connection)       new_environment(aTHX_ server, request, connection)
#define recycle_environment(server, environment, connection) false
