/* Perl enters every callback itself. */

#define enter_sub(code) call_sv(code, G_VOID | G_DISCARD)
