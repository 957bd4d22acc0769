/* WEIR_API marks what a shared weir exports. All else is built hidden. */
#ifndef WEIR_API_H
#define WEIR_API_H

#define WEIR_API __attribute__((visibility("default")))

#endif
