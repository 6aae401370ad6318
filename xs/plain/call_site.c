/* Perl finds and enters every method itself. */

#define note_hot_call(cv)                NOOP
#define set_prefetch_hint(timer, handle) NOOP
