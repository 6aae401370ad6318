/* `await` always runs, and Perl finds the methods that it calls. */

#define skip_await()            false
#define shorten_await_methods() NOOP
